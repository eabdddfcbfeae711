// RUN: pw-opt %s --split-input-file --verify-diagnostics --pw-describe-target=name=h100 --pw-lower-chains

func.func @f(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  // expected-error @+1 {{needs at least four axes, and a stride for each in every access}}
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    %i = kernel.index [0] [1]
    kernel.chain_yield
  }
  return
}

// -----

func.func @f(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    // expected-error @+1 {{needs contiguous fibers of a row and of a column}}
    %t = kernel.tile_dot (%a), (%a) width 64 of bf16 : (tensor<?xi16>), (tensor<?xi16>)
    kernel.chain_yield
  }
  return
}

// -----

func.func @f(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    // expected-error @+1 {{needs contiguous fibers of a column}}
    %t = kernel.tile_product %s, (%a) width 64 of bf16 : tensor<?xi16>
    kernel.chain_yield
  }
  return
}

// -----

func.func @f(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    // expected-error @+1 {{can scale only a sum}}
    %t, %before = kernel.tile_reduce max %s scaled %s
    kernel.chain_yield
  }
  return
}

// -----

func.func @f(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  // expected-error @+1 {{needs a dot, a known number of parts, and tiles that fit the chip}}
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    kernel.store %never, %out[0] [0, 0, 1, 0, 0] : memref<?xf32>
    kernel.chain_yield
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a buffer for each input, and an element and axes for each result}}
  kernel.chain [1, 64, 64, 1] inputs(%x : tensor<4xf32>) {
    kernel.chain_yield
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{must be on buffers, and run by the host}}
  kernel.chain [1, 64, 64, 1] inputs(%x : tensor<4xf32>) {
  ^bb0(%buffer: memref<?xf32>):
    kernel.chain_yield
  }
  return
}

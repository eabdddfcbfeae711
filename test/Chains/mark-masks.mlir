// RUN: pw-opt %s --pw-mark-masks | FileCheck %s

// CHECK-LABEL: @indices
// CHECK: %[[CAUSAL:.*]] = arith.cmpi sle
// CHECK: %[[MASK:.*]] = kernel.tile_mask %[[CAUSAL]] between %[[CAUSAL]], %[[CAUSAL]]
// CHECK: arith.select %[[MASK]]
func.func @indices(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    %ahead = kernel.index [0] [0, 0, -1, 1, 0]
    %causal = arith.cmpi sle, %ahead, %zero : i64
    %x = arith.select %causal, %s, %never : f32
    %e = kernel.math exp(%x) : (f32) -> f32
    %y = kernel.tile_product %e, (%b) width 64 of bf16 : tensor<?xi16>
    kernel.store %y, %out[0] [65536, 0, 64, 0, 1] : memref<?xf32>
    kernel.chain_yield
  }
  return
}

// A finite fill still adds to the product.
// CHECK-LABEL: @finite
// CHECK-NOT: kernel.tile_mask
func.func @finite(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    %ahead = kernel.index [0] [0, 0, -1, 1, 0]
    %causal = arith.cmpi sle, %ahead, %zero : i64
    %low = arith.constant -9.0 : f32
    %x = arith.select %causal, %s, %low : f32
    %e = kernel.math exp(%x) : (f32) -> f32
    %y = kernel.tile_product %e, (%b) width 64 of bf16 : tensor<?xi16>
    kernel.store %y, %out[0] [65536, 0, 64, 0, 1] : memref<?xf32>
    kernel.chain_yield
  }
  return
}

// CHECK-LABEL: @data
// CHECK: kernel.fused [1024, 1024] attributes {kernel.notes = ["finds the columns of each row that a mask leaves"]}
// CHECK: kernel.reduce min
// CHECK: kernel.chain
// CHECK: kernel.tile_mask
func.func @data(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>, %flags: memref<?xi8>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    %flag = kernel.load %flags[0] [0, 0, 1024, 1, 0] : memref<?xi8>
    %hides = arith.trunci %flag : i8 to i1
    %x = arith.select %hides, %never, %s : f32
    %e = kernel.math exp(%x) : (f32) -> f32
    %y = kernel.tile_product %e, (%b) width 64 of bf16 : tensor<?xi16>
    kernel.store %y, %out[0] [65536, 0, 64, 0, 1] : memref<?xf32>
    kernel.chain_yield
  }
  return
}

// RUN: pw-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{failed to verify that it is in a kernel}}
  %v = kernel.load %x[0] [] : memref<?xf32>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{has more than 24 axes}}
  kernel.fused [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1] {

  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{has a negative size}}
  kernel.fused [-1] {

  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{has more than 2^56 points}}
  kernel.fused [4294967296, 4294967296] {

  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{needs a value for each unknown size}}
  "kernel.fused"() <{operandSegmentSizes = array<i32: 0, 0>, static_sizes = array<i64: -9223372036854775808>}> ({
  ^bb0:
  }) : () -> ()
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{needs an offset, and a value for each unknown term}}
    %v = "kernel.index"(%n) <{static_terms = array<i64: 0, 1, 1>}> : (index) -> i64
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{expected one offset}}
    %v = kernel.load %x[] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{reaches beyond any buffer}}
    %v = kernel.load %x[0] [9223372036854775807, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %m = arith.addi %n, %n : index
    // expected-error @+1 {{needs its offset, strides and sizes from outside the kernel}}
    %v = kernel.load %x[%m] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{cannot be in a kernel}}
    %v = memref.load %x[%n] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{cannot be in a kernel}}
    %v = arith.constant dense<0.0> : vector<4xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{cannot be in a kernel}}
    kernel.fused [2] {
    }
  }
  return
}

// -----

func.func @f(%x: memref<?xi1>) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{must be a flat buffer of integers or floats of 8 to 64 bits}}
    %v = kernel.load %x[0] [3, 1] : memref<?xi1>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    // expected-error @+1 {{needs rising axes below the kernel's rank of 2, but its `over` is [7]}}
    %s = kernel.reduce add %v over [7] per [0] : f32
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    // expected-error @+1 {{but its `per` is [0, 0]}}
    %s = kernel.reduce add %v over [1] per [0, 0] : f32
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    // expected-error @+1 {{needs axes in `over`, and none of them in `per`}}
    %s = kernel.reduce add %v over [1] per [0, 1] : f32
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    // expected-error @+1 {{takes a value that varies along [0], where it neither moves nor reduces}}
    %s = kernel.reduce add %v over [1] per [] : f32
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    // expected-error @+1 {{takes a value that varies along [1]}}
    kernel.store %v, %y[0] [1, 0] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    %across = kernel.reduce add %v over [1] per [0] : f32
    // expected-error @+1 {{needs the row [0], but an earlier op needs [1]}}
    %down = kernel.reduce add %v over [0] per [1] : f32
    %both = arith.addf %across, %down : f32
    kernel.store %both, %y[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %v = kernel.load %x[0] [0, 1] : memref<?xf32>
    // expected-error @+1 {{is computed with, so `over` and `per` must have every axis}}
    %s = kernel.reduce add %v over [1] per [] : f32
    kernel.store %s, %y[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{reads what the kernel writes}}
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    kernel.store %v, %x[0] [1, 2] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %zero = arith.constant 0.0 : f32
    kernel.store %zero, %x[0] [3, 1] : memref<?xf32>
    // expected-error @+1 {{must be a load before a store with the same strides}}
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    // expected-error @+1 {{moves along an axis that it reduces}}
    kernel.accumulate add %v over [1], %y[0] [3, 1] : f32, memref<?xf32>
  }
  return
}

// -----

func.func @f(%v: f64, %y: memref<?xf32>) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{cannot combine 'f64' into 'f32'}}
    kernel.accumulate add %v over [1], %y[0] [1, 0] : f64, memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    %a = kernel.fiber %x[0] [3, 1] step %n : memref<?xf32> -> tensor<?xf32>
    // expected-error @+1 {{needs two fibers, the left constant along the last axis}}
    %d = kernel.dot %a, %a length %n : tensor<?xf32>, tensor<?xf32> -> f32
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{needs an axis}}
    kernel.sweep [] () {
      kernel.yield
    }
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{needs a combiner and a yielded value for each result}}
    %s = kernel.sweep [1] (add) {
      kernel.yield
    } : f32
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{runs along the row, but is outside the sweeps}}
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    kernel.sweep [1] () {
      kernel.yield
    }
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{needs a body that takes the chunk and the thread}}
  kernel.parallel %n work %n {
  ^bb0(%chunk: index):
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{needs four sizes, buffers of its factors' float type}}
  kernel.matmul f32 [%n] %x[%n], %x[%n] into %y[%n] parts %n : memref<?xf32> into memref<?xf32>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{needs a block of 1024 terms, or of a small multiple of that}}
  kernel.matmul f32 [%n, %n, %n, %n] %x[%n, %n, %n, %n], %x[%n, %n, %n, %n] into %y[%n] parts %n {block = 100}
      : memref<?xf32> into memref<?xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a size and a stride for each axis}}
  %y = kernel.strided %x[] [] : tensor<4xf32> to tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs an axis below the tensor's rank}}
  %y = kernel.stride %x, 1 : tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{argument 0 may only have kernel.strides, with one for each axis}}
func.func private @f(tensor<4xf32> {kernel.strides = array<i64>})

// -----

// expected-error @+1 {{has kernel.fallback, which must be the name of a function}}
func.func private @f() attributes {kernel.fallback = @g}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{has kernel.notes, which must be a list of strings}}
  kernel.fused [2] attributes {kernel.notes = [1]} {

  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{which must be a unit}}
  kernel.fused [2] attributes {kernel.narrow = 1} {

  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{which must be an i64}}
  kernel.fused [2] attributes {kernel.max_threads} {

  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{which must be a #kernel.schedule, on a kernel}}
  kernel.fused [2] attributes {kernel.schedule = 1} {

  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{has the unknown attribute "kernel.shedule"}}
  kernel.fused [2] attributes {kernel.shedule = #kernel.schedule<>} {

  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{lanes must be a power of two up to 64}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<lanes = 3>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{vectors must be from 1 to 64}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<vectors = 0>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{an extent of the tile is negative}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<tile = [-1, 0]>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{jam must be 1 on every axis but one}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<jam = [2, 2]>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{needs a tile operand for each ? of its tile}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<tile = [?, 0]>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{needs a tile and a jam with an entry for each of its 2 axes}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<tile = [1]>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{but its `row` is [2]}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<row = [2]>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{has the row [0], but needs [1]}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<row = [0]>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    %s = kernel.reduce add %v over [1] per [0] : f32
    kernel.store %s, %y[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{has a tile that cuts its row; write 0 there}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<tile = [1, 2]>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    %s = kernel.reduce add %v over [1] per [0] : f32
    kernel.store %s, %y[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  // expected-error @+1 {{cannot jam its row, or its last axis}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<jam = [1, 2]>} {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
  }
  return
}

// -----

func.func @f(%x: memref<?xf32>, %n: index) {
  kernel.fused [5, 3] {
    %row = kernel.fiber %x[0] [3, 0] step %n : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %x[0] [0, 1] step %n : memref<?xf32> -> tensor<?xf32>
    // expected-error @+1 {{must give its factors' type, or f32 for bf16}}
    %dot = kernel.dot %row, %column length %n : tensor<?xf32>, tensor<?xf32> -> f64
  }
  return
}

// -----

// expected-error @+1 {{has kernel.product, which must be a unit, on a call}}
func.func @f() attributes {kernel.product} {
  return
}

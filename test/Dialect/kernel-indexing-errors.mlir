// RUN: pw-opt %s --split-input-file --verify-diagnostics

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  // expected-error @+1 {{needs, for each axis of its base, an index or the next}}
  %y = kernel.scattered add %t into %t at(%i) dims [1] : tensor<5xf32>, tensor<5xf32>, tensor<5xi64>
  return
}

// -----

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  %u = tensor.empty() : tensor<2xf32>
  // expected-error @+1 {{needs indices in the shape of its updates}}
  %y = kernel.scattered add %u into %t at(%i) dims [-1] : tensor<2xf32>, tensor<5xf32>, tensor<5xi64>
  return
}

// -----

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  // expected-error @+1 {{needs an axis below the rank of 1}}
  %y = kernel.scanned add %t along 1 : tensor<5xf32>
  return
}

// -----

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{can scale only a sum of floats}}
    %y = kernel.running max %v scaled %v along 1 : f32
  }
  return
}

// -----

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{cannot combine by `set`, which only a scatter can}}
    %y = kernel.running set %v along 1 : f32
  }
  return
}

// -----

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  kernel.fused [2, 3] {
    kernel.sweep [0] () {
      // expected-error @+1 {{must be along the one axis of its sweep}}
      %y = kernel.running add %v along 1 : f32
      kernel.yield
    }
  }
  return
}

// -----

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{cannot add 'i64' into 'f32'}}
    kernel.scatter add %at over [0, 1], %b[0] [0, 0] at %at of %n : i64, memref<?xf32>
  }
  return
}

// -----

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  kernel.fused [2, 3] {
    %k = kernel.index[0] [1, 0]
    // expected-error @+1 {{takes a value that varies along [0]}}
    kernel.scatter add %v over [1], %b[0] [0, 0] at %k of %n : f32, memref<?xf32>
  }
  return
}

// -----

func.func @f(%t: tensor<5xf32>, %i: tensor<5xi64>, %b: memref<?xf32>, %v: f32, %at: i64, %n: index) {
  // expected-error @+1 {{sets elements in order, so it can have no row, no jam, and no cut across [0, 1]}}
  kernel.fused [2, 3] attributes {kernel.schedule = #kernel.schedule<tile = [1, 0]>} {
    kernel.scatter set %v over [0, 1], %b[0] [0, 0] at %at of %n : f32, memref<?xf32>
  }
  return
}

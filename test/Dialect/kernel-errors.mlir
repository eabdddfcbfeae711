// RUN: pw-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a size for each ? of its result}}
  %view = kernel.view %x : tensor<4xf32> to tensor<?xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{needs 2 operands for pow}}
  %y = kernel.math pow(%x) : (f32) -> f32
  return
}

// -----

func.func @f(%x: memref<?xf32>) {
  kernel.fused [2, 3] {
    // expected-error @+1 {{needs a stride for each of the kernel's 2 axes}}
    %y = kernel.load %x[0] [1] : memref<?xf32>
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{unknown combiner mean}}
  kernel.sweep [0] (mean) {
    kernel.yield
  }
  return
}

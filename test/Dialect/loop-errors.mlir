// RUN: pw-opt %s --split-input-file --verify-diagnostics

func.func @f(%c: tensor<f32>, %xs: tensor<5xf32>) {
  // expected-error @+1 {{names @step, which is not a function}}
  %y = pw.scan @step(%c) over(%xs) : (tensor<f32>, tensor<5xf32>) -> tensor<f32>
  return
}

// -----

func.func private @step(%c: tensor<f32>) -> tensor<f32>
func.func @f(%c: tensor<f32>, %xs: tensor<5xf32>) {
  // expected-error @+1 {{gives @step ('tensor<f32>', 'tensor<f32>'), but it takes ('tensor<f32>')}}
  %y = pw.scan @step(%c) over(%xs) : (tensor<f32>, tensor<5xf32>) -> tensor<f32>
  return
}

// -----

func.func private @step(%c: tensor<f32>) -> tensor<f32>
func.func @f(%c: tensor<f32>) {
  // expected-error @+1 {{needs tensors in `over`, or a number of `steps`}}
  %y = pw.scan @step(%c) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func private @step(%c: tensor<f32>) -> tensor<f32>
func.func @f(%c: tensor<f32>) {
  %n = arith.constant -1 : index
  // expected-error @+1 {{cannot take -1 steps}}
  %y = pw.scan @step(%c) steps %n : (tensor<f32>, index) -> tensor<f32>
  return
}

// -----

func.func private @step(%c: tensor<f32>, %x: tensor<f32>) -> tensor<f32>
func.func @f(%c: tensor<f32>) {
  // expected-error @+1 {{cannot step over a scalar}}
  %y = pw.scan @step(%c) over(%c) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func private @step(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32>
func.func @f(%xs: tensor<5xf32>, %ys: tensor<6xf32>) {
  // expected-error @+1 {{takes 5 steps, but 'tensor<6xf32>' has 6}}
  %y = pw.scan @step() over(%xs, %ys) : (tensor<5xf32>, tensor<6xf32>) -> tensor<5xf32>
  return
}

// -----

func.func private @step(%c: tensor<3xf32>, %x: tensor<f32>) -> tensor<6xf32>
func.func @f(%c: tensor<3xf32>, %xs: tensor<5xf32>) {
  // expected-error @+1 {{a carry keeps its type and shape}}
  %y = pw.scan @step(%c) over(%xs) : (tensor<3xf32>, tensor<5xf32>) -> tensor<3xf32>
  return
}

// -----

func.func private @step(%x: tensor<f32>) -> tensor<f32>
func.func @f(%xs: tensor<5xf32>) {
  // expected-error @+1 {{gives ('tensor<5xf32>'), but is declared as ('tensor<f32>')}}
  %y = pw.scan @step() over(%xs) : (tensor<5xf32>) -> tensor<f32>
  return
}

// -----

func.func private @step(%c: tensor<f32>) -> tensor<f32>
func.func @f(%c: tensor<f32>) {
  // expected-error @+1 {{needs a tensor<i1> as its first carry}}
  %y = pw.while @step(%c) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func private @yes(%x: tensor<f32>) -> tensor<f32>
func.func private @no(%x: tensor<f32>) -> tensor<f64>
func.func @f(%p: tensor<i1>, %x: tensor<f32>) {
  // expected-error @+1 {{gives ('tensor<f64>'), but is declared as ('tensor<f32>')}}
  %y = pw.cond %p, @yes, @no(%x) : (tensor<i1>, tensor<f32>) -> tensor<f32>
  return
}

// -----

// expected-error @+1 {{pw.cache_bytes must be a positive i64}}
module attributes {pw.cache_bytes = 0} {}

// -----

func.func @f(%n: index, %c: tensor<f32>) {
  // expected-error @+1 {{needs a body that takes the step and the carries}}
  %taken, %y = kernel.loop %n carries(%c : tensor<f32>) {
  ^bb0(%step: index):
    kernel.next %c : tensor<f32>
  } : tensor<f32>
  return
}

// -----

func.func @f(%n: index, %c: tensor<f32>) {
  // expected-error @+1 {{needs a value and a result for each carry}}
  %taken = kernel.loop %n {
  ^bb0(%step: index):
    kernel.next %c : tensor<f32>
  }
  return
}

// -----

func.func @f(%n: index, %c: tensor<f32>, %d: tensor<f64>) {
  // expected-error @+1 {{must keep the types of its carries}}
  %taken, %y = kernel.loop %n carries(%c : tensor<f32>) {
  ^bb0(%step: index, %now: tensor<f32>):
    kernel.next %d : tensor<f64>
  } : tensor<f32>
  return
}

// -----

func.func @f(%n: index, %row: tensor<1x4xf32>) {
  // expected-error @+1 {{cannot lay 'tensor<1x4xf32>' side by side along 0 in 'tensor<?x5xf32>'}}
  %taken, %y = kernel.loop %n dims [0] {
  ^bb0(%step: index):
    kernel.next %row : tensor<1x4xf32>
  } : tensor<?x5xf32>
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{is guarded, so it needs a tensor<i1> as its first carry}}
  %taken = kernel.loop %n guarded {
  ^bb0(%step: index):
    kernel.next
  }
  return
}

// -----

func.func @f(%n: index, %flag: memref<?xf32>) {
  // expected-error @+1 {{needs a flag of bytes}}
  %taken = kernel.loop %n while %flag : memref<?xf32> {
  ^bb0(%step: index):
    kernel.next
  }
  return
}

// -----

func.func @f(%n: index, %flag: memref<?xi8>) {
  // expected-error @+1 {{is independent, so it can have no flag and no carry}}
  %taken = kernel.loop %n while %flag : memref<?xi8> independent {
  ^bb0(%step: index):
    kernel.next
  }
  return
}

// -----

func.func @f(%n: index, %t: tensor<5xf32>) {
  // expected-error @+1 {{needs a start for each axis of its base, or none}}
  %y = kernel.scattered add %t into %t from [%n, %n] at() dims [0] : tensor<5xf32>, tensor<5xf32>
  return
}

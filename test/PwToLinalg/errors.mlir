// RUN: pw-opt %s --pw-to-linalg --split-input-file --verify-diagnostics

// expected-error @+1 {{argument 0 has type tensor<3xi8>, but pw takes tensors of f16}}
func.func @f(%x: tensor<3xi8>) {
  return
}

// -----

func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{'arith.addf' op cannot be compiled}}
  %y = arith.addf %x, %x : tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

func.func @f(%x: tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  // expected-error @+1 {{needs a constant axis below the tensor's rank}}
  %m = tensor.dim %x, %n : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>) -> tensor<4xf32> {
  %vague = pw.exp %x : tensor<3xf32> -> tensor<?xf32>
  // expected-error @+1 {{gives 3, but is declared as tensor<4xf32>}}
  %y = pw.exp %vague : tensor<?xf32> -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @f() -> tensor<?xf32> {
  %n = arith.constant -2 : index
  // expected-error @+1 {{cannot make shape -2: a size is negative}}
  %y = pw.zeros %n : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @f() {
  %n = arith.constant 2 : i32
  // expected-error @+1 {{must divide sizes as index values}}
  %m = arith.divsi %n, %n : i32
  return
}

// -----

func.func @f() -> tensor<2xf32> {
  // expected-error @+1 {{'arith.constant' op cannot be compiled}}
  %y = arith.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @f() -> index {
  %n = arith.constant 2 : index
  // expected-error @+1 {{can return only tensors}}
  return %n : index
}

// -----

// expected-error @+1 {{needs a body of exactly one block}}
func.func @f() {
  return
^unreachable:
  return
}

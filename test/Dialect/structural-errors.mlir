// RUN: pw-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{they must be letters in the form "mk,kn->mn"}}
  %r = pw.contract %a, %a subscripts "mk,nk" : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{they must be letters in the form "mk,kn->mn"}}
  %r = pw.contract %a, %a subscripts "...k,nk->n" : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{k stands twice in one term}}
  %r = pw.contract %a, %a subscripts "kk,nk->n" : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{m stands in only one term}}
  %r = pw.contract %a, %a subscripts "mk,nk->n" : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{cannot multiply 3x4 by 3x4: the inner sizes 4 and 3 differ}}
  %r = pw.contract %a, %a subscripts "mk,kn->mn" : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{the ranks must be 2 and 1}}
  %r = pw.contract %a, %a subscripts "mk,k->m" : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{names axis 1 twice}}
  %r = pw.softmax %a axes [1, -1] : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{axis 2 is out of range for rank 2}}
  %r = pw.reverse %a axes [2] : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{has step -1, but needs at least 1; pw.reverse goes backwards}}
  %r = pw.subsample %a axis 0 step -1 : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{pads with a scalar, but has 3x4}}
  %r = pw.pad %a, %a low [0, 0] high [1, 1] : tensor<3x4xf32>
  return
}

// -----

func.func @main(%a: tensor<3x4xf32>, %v: tensor<f32>) {
  // expected-error @+1 {{needs a low and a high count of at least 0 for each axis of 3x4}}
  %r = pw.pad %a, %v low [0, -1] high [1, 1] : tensor<3x4xf32>, tensor<f32>
  return
}

// -----

func.func @main(%seeds: tensor<2xi64>) {
  // expected-error @+1 {{needs a scalar seed, or one for each draw, but has seeds of shape 2 for 3x4}}
  %r = pw.rand %seeds : tensor<2xi64> -> tensor<3x4xf32>
  return
}

// -----

func.func @main(%seed: tensor<i64>) {
  // expected-error @+1 {{needs a result with one axis more than its seed}}
  %r = pw.randperm %seed : tensor<i64> -> tensor<3x4xi64>
  return
}

// -----

func.func private @f(tensor<4xf32>, tensor<4xf32>) -> tensor<f32>

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs at least one argument in over}}
  %r = pw.vmap @f(%x, %x) over [] : (tensor<4xf32>, tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func private @f(tensor<4xf32>, tensor<4xf32>) -> tensor<f32>

func.func @main(%a: tensor<3x4xf32>) {
  // expected-error @+1 {{over names argument 2, but @f has 2}}
  %r = pw.vmap @f(%a, %a) over [2] : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func private @f(tensor<4xf32>, tensor<4xf32>) -> tensor<f32>

func.func @main(%a: tensor<3x4xf32>, %b: tensor<5x4xf32>) {
  // expected-error @+1 {{must have type '(tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3xf32>'}}
  %r = pw.vmap @f(%a, %b) over [0, 1] : (tensor<3x4xf32>, tensor<5x4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func private @f(tensor<4xf32>, tensor<4xf32>) -> tensor<f32>

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{-> (tensor<f32>, tensor<4xf32>)', but has}}
  %r = pw.jacfwd @f(%x, %x) wrt [1] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @rule(tensor<4xf32>, tensor<f32>) -> tensor<4xf32>

// expected-error @+1 {{custom rule @rule must have type '(tensor<4xf32>, tensor<4xf32>) -> tensor<f32>'}}
func.func private @f(tensor<4xf32>) -> tensor<f32> attributes {pw.custom_jvp = @rule}

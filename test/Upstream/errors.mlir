// RUN: pw-opt %s --pw-from-upstream --split-input-file --verify-diagnostics

func.func @f(%x: tensor<3xi32>) -> tensor<3xi32> {
  // expected-error @+1 {{'math.ctlz' op cannot be taken: pw has nothing that computes it}}
  %y = math.ctlz %x : tensor<3xi32>
  return %y : tensor<3xi32>
}

// -----

func.func @f(%x: tensor<3xi32>) {
  // expected-error @+1 {{it gives 'tensor<3xi8>', but pw takes scalars and tensors of f16}}
  %y = arith.trunci %x : tensor<3xi32> to tensor<3xi8>
  return
}

// -----

// expected-error @+1 {{@f takes or returns 'tensor<3xi8>'}}
func.func @f(%x: tensor<3xi8>) {
  %y = arith.addi %x, %x : tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<index>) {
  %n = tensor.extract %x[] : tensor<index>
  // expected-error @+1 {{a size depends on data or on a loop's step}}
  %y = tensor.empty(%n) : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<index>) {
  %n = tensor.extract %x[] : tensor<index>
  // expected-error @+1 {{it needs a size or a pw tensor, but is given 'index' that depends on data}}
  %y = pw.zeros %n : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<?xf32>, %axis: index) {
  %y = math.exp %x : tensor<?xf32>
  // expected-error @+1 {{its axis must be a constant below the rank}}
  %n = tensor.dim %y, %axis : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>, %square: tensor<3x3xf32>) {
  // expected-error @+1 {{an output must have an axis for each parallel loop, and no other}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<3xf32>) outs(%square : tensor<3x3xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<3x3xf32>
  return
}

// -----

!t = tensor<1x1x1x1x1xf32>
func.func @f(%x: !t) {
  // expected-error @+1 {{it has more than 8 loops}}
  %y = linalg.conv_3d_ncdhw_fcdhw ins(%x, %x : !t, !t) outs(%x : !t) -> !t
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  %y = tensor.generate {
  ^bb0(%i: index):
    // expected-error @+1 {{it gives a tensor for each point of another op}}
    %all = math.exp %x : tensor<3xf32>
    %one = tensor.extract %all[%i] : tensor<3xf32>
    tensor.yield %one : f32
  } : tensor<3xf32>
  return
}

// -----

func.func @f(%x: f32) {
  %y = tensor.generate {
  ^bb0(%i: index):
    // expected-error @+1 {{inside another op, its bounds may not depend on data}}
    scf.for %j = %i to %i step %i {}
    tensor.yield %x : f32
  } : tensor<3xf32>
  return
}

// -----

func.func @f(%holds: i1) {
  scf.if %holds {
    // expected-error @+1 {{'cf.assert' op cannot be taken in a body that gives nothing}}
    cf.assert %holds, "never"
  }
  return
}

// -----

func.func @f(%again: tensor<i1>) -> tensor<i1> {
  %test = tensor.extract %again[] : tensor<i1>
  %y = scf.if %test -> tensor<i1> {
    // expected-error @+1 {{@f calls itself; pw has no recursion}}
    %z = func.call @f(%again) : (tensor<i1>) -> tensor<i1>
    scf.yield %z : tensor<i1>
  } else {
    scf.yield %again : tensor<i1>
  }
  return %y : tensor<i1>
}

// -----

func.func private @elsewhere(f32) -> f32
func.func @f(%x: f32) -> f32 {
  // expected-error @+1 {{@elsewhere needs a body of exactly one block}}
  %y = call @elsewhere(%x) : (f32) -> f32
  return %y : f32
}

// -----

func.func @f() -> tensor<2xf32> {
  // expected-error @+1 {{its elements are missing, or are not dense}}
  %w = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return %w : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<3xf32>) {
  %before = arith.constant -1 : index
  // expected-error @+1 {{an offset is negative}}
  %y = tensor.extract_slice %x[%before] [1] [1] : tensor<3xf32> to tensor<1xf32>
  return
}

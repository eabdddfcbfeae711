// RUN: pw-opt %s --pw-fuse --split-input-file --verify-diagnostics
// RUN: pw-opt %s --pw-split-axes --split-input-file --verify-diagnostics

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  // expected-error @+1 {{'pw.exp' op is not of a form that --pw-to-linalg writes: fusion does not know it}}
  %y = pw.exp %x : !m
  return %y : !m
}

// -----

// expected-error @+1 {{must have one block, and take and return the tensors that pw does}}
func.func @f(%x: memref<4xf32>) {
  return
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  // expected-error @+1 {{arithmetic on tensors must be a linalg.generic}}
  %y = arith.addf %x, %x : !m
  return %y : !m
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  // expected-error @+1 {{it may only be the destination of another op}}
  %y = tensor.empty() : !m
  return %y : !m
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !v {
  // expected-error @+1 {{a slice must keep every axis}}
  %y = tensor.extract_slice %x[0, 0] [1, 4] [1, 1] : !m to !v
  return %y : !v
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  // expected-error @+1 {{only a result may be cast}}
  %z = tensor.cast %x : !m to tensor<?x4xf32>
  %y = kernel.view %z : tensor<?x4xf32> to !m
  return %y : !m
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  %c0 = arith.constant 0 : index
  %y = kernel.view %x : !m to !m
  // expected-error @+1 {{only an argument can be asked for its sizes}}
  %n = tensor.dim %y, %c0 : !m
  return %y : !m
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  %empty = tensor.empty() : !m
  // expected-error @+1 {{each index must be a loop or 0}}
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, 3 - j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x : !m) outs(%empty : !m) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> !m
  return %y : !m
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  // expected-error @+1 {{it must write a new tensor in the order of its loops}}
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x : !m) outs(%x : !m) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    linalg.yield %c : f32
  } -> !m
  return %y : !m
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  %empty = tensor.empty() : !m
  // expected-error @+1 {{its body must be straight-line work on scalars}}
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x : !m) outs(%empty : !m) {
  ^bb0(%a: f32, %b: f32):
    %i = linalg.index 0 : index
    %c = tensor.extract %x[%i, %i] : !m
    %d = tensor.extract %x[%i, %i] : !m
    %e = arith.addf %c, %d : f32
    linalg.yield %e : f32
  } -> !m
  return %y : !m
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !v {
  %start = arith.constant 1.0 : f32
  %empty = tensor.empty() : !v
  %init = linalg.fill ins(%start : f32) outs(%empty : !v) -> !v
  // expected-error @+1 {{a reduction must start from its neutral value}}
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : !m) outs(%init : !v) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    linalg.yield %c : f32
  } -> !v
  return %y : !v
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !v {
  %start = arith.constant 0.0 : f32
  %empty = tensor.empty() : !v
  %init = linalg.fill ins(%start : f32) outs(%empty : !v) -> !v
  // expected-error @+1 {{a reduction must only combine the elements of one operand}}
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : !m) outs(%init : !v) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %a : f32
    linalg.yield %c : f32
  } -> !v
  return %y : !v
}

// -----

!m = tensor<4x4xf32>
!v = tensor<4xf32>
func.func @f(%x: !m) -> !m {
  // expected-error @+1 {{a product must start from 0}}
  %y = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  return %y : !m
}

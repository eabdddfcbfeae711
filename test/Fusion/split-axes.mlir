// RUN: pw-opt %s --pw-split-axes | FileCheck %s

#flat = affine_map<(i) -> (i)>
#all = affine_map<(i, j) -> (i, j)>

// The first op gets the loops of the second. The two views between them cancel.
// CHECK-LABEL: @refines
// CHECK: %[[ROWS:.*]] = kernel.view %arg0 : tensor<32xf32> to tensor<4x8xf32>
// CHECK: %[[NEGATED:.*]] = linalg.generic {{.*}} ins(%[[ROWS]] : tensor<4x8xf32>)
// CHECK: %[[FLAT:.*]] = kernel.view %[[NEGATED]] : tensor<4x8xf32> to tensor<32xf32>
// CHECK: %[[BACK:.*]] = kernel.view %[[FLAT]]
// CHECK: linalg.generic {{.*}} ins(%[[BACK]] : tensor<4x8xf32>)
func.func @refines(%x: tensor<32xf32>) -> tensor<4x8xf32> {
  %flat = tensor.empty() : tensor<32xf32>
  %negated = linalg.generic {indexing_maps = [#flat, #flat], iterator_types = ["parallel"]}
      ins(%x : tensor<32xf32>) outs(%flat : tensor<32xf32>) {
  ^bb0(%a: f32, %out: f32):
    %r = arith.negf %a : f32
    linalg.yield %r : f32
  } -> tensor<32xf32>
  %rows = kernel.view %negated : tensor<32xf32> to tensor<4x8xf32>
  %new = tensor.empty() : tensor<4x8xf32>
  %y = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<4x8xf32>) outs(%new : tensor<4x8xf32>) {
  ^bb0(%a: f32, %out: f32):
    %r = arith.mulf %a, %a : f32
    linalg.yield %r : f32
  } -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// 2x3 and 3x2 have no common refinement.
// CHECK-LABEL: @stays
// CHECK: %[[NEGATED:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<2x3xf32>)
// CHECK: kernel.view %[[NEGATED]] : tensor<2x3xf32> to tensor<3x2xf32>
func.func @stays(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %new = tensor.empty() : tensor<2x3xf32>
  %negated = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<2x3xf32>) outs(%new : tensor<2x3xf32>) {
  ^bb0(%a: f32, %out: f32):
    %r = arith.negf %a : f32
    linalg.yield %r : f32
  } -> tensor<2x3xf32>
  %y = kernel.view %negated : tensor<2x3xf32> to tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

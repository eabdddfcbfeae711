// RUN: pw-opt %s --pw-sink-concat | FileCheck %s --check-prefix SINK
// RUN: pw-opt %s --pw-update-in-place | FileCheck %s --check-prefix UPDATE

#all = affine_map<(i, j) -> (i, j)>
!table = tensor<1000x4xf32>

// SINK-LABEL: @before_an_op
// SINK: %[[LEFT:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<8x3xf32>)
// SINK: %[[RIGHT:.*]] = linalg.generic {{.*}} ins(%arg1 : tensor<8x5xf32>)
// SINK: %[[BOTH:.*]] = tensor.concat dim(1) %[[LEFT]], %[[RIGHT]]
// SINK-NEXT: return %[[BOTH]]
// UPDATE-LABEL: @before_an_op
// UPDATE-NEXT: tensor.concat dim(1) %arg0, %arg1
func.func @before_an_op(%a: tensor<8x3xf32>, %b: tensor<8x5xf32>) -> tensor<8x8xf32> {
  %both = tensor.concat dim(1) %a, %b : (tensor<8x3xf32>, tensor<8x5xf32>) -> tensor<8x8xf32>
  %new = tensor.empty() : tensor<8x8xf32>
  %y = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%both : tensor<8x8xf32>) outs(%new : tensor<8x8xf32>) {
  ^bb0(%x: f32, %out: f32):
    %r = arith.negf %x : f32
    linalg.yield %r : f32
  } -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// SINK-LABEL: @new_first_row
// SINK: tensor.concat dim(0) %arg1,
// UPDATE-LABEL: @new_first_row
// UPDATE-NOT: tensor.concat
// UPDATE: %[[NEW:.*]] = kernel.scattered set %{{.*}} into %arg0 from[%[[ZERO:c0.*]], %[[ZERO]]] at() dims [0, 1]
// UPDATE-NEXT: return %[[NEW]]
func.func @new_first_row(%x: !table {pw.inplace = 0}, %row: tensor<1x4xf32>) -> !table {
  %rest = tensor.extract_slice %x[1, 0] [999, 4] [1, 1] : !table to tensor<999x4xf32>
  %y = tensor.concat dim(0) %row, %rest : (tensor<1x4xf32>, tensor<999x4xf32>) -> !table
  return %y : !table
}

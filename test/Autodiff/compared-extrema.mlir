// The backward of a maximum looks for the candidates that equal it. It computes a large product again, perhaps with
// other rounding, so it must also compute the maximum again: the forward's might equal none of its candidates.
// The same holds for the count of ties.
//
// RUN: pw-opt %s --pw-autodiff="func=best wrt=0,1" | FileCheck %s

// CHECK-LABEL: @best_forward
// CHECK: %[[RESULT:.*]] = pw.reduce_max
// CHECK: return %[[RESULT]], %arg0, %arg1 :
// CHECK-LABEL: @best_backward
// CHECK: %[[SCORES:.*]] = pw.contract %arg0, %arg1
// CHECK: %[[BEST:.*]] = pw.reduce_max %[[SCORES]]
// CHECK: pw.eq %[[SCORES]], %[[BEST]]
func.func @best(%a: tensor<4096x16xf32>, %b: tensor<16x4096xf32>) -> tensor<4096x1xf32> {
  %scores = pw.contract %a, %b subscripts "ik,kj->ij" : tensor<4096x16xf32>, tensor<16x4096xf32>
  %best = pw.reduce_max %scores axes [1] keep_dims : tensor<4096x4096xf32>
  return %best : tensor<4096x1xf32>
}

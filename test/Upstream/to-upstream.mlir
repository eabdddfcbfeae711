// RUN: pw-opt %s --pw-to-upstream | FileCheck %s --implicit-check-not kernel. --implicit-check-not pw.inplace

// CHECK-LABEL: @require
// CHECK-NEXT: cf.assert %arg0, "sizes ? and ? differ"
func.func @require(%fits: i1, %m: index, %n: index) {
  kernel.require %fits, "sizes {} and {} differ"(%m, %n)
  return
}

// CHECK-LABEL: @view
// CHECK-NEXT: %[[FLAT:.*]] = tensor.collapse_shape %arg0 {{.*}} into tensor<8xf32>
// CHECK-NEXT: %[[ROWS:.*]] = tensor.expand_shape %[[FLAT]] {{.*}} into tensor<2x4xf32>
// CHECK-NEXT: return %[[ROWS]]
func.func @view(%x: tensor<4x2xf32>) -> tensor<2x4xf32> {
  %rows = kernel.view %x : tensor<4x2xf32> to tensor<2x4xf32>
  return %rows : tensor<2x4xf32>
}

// Upstream's slices have no negative strides.
// CHECK-LABEL: @reverse
// CHECK: linalg.generic
// CHECK: %[[POINT:.*]] = linalg.index 0
// CHECK: %[[BACK:.*]] = arith.muli %[[POINT]], %c-1
// CHECK: %[[PLACE:.*]] = arith.addi %[[BACK]], %c3
// CHECK: tensor.extract %arg0[%[[PLACE]]]
func.func @reverse(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = tensor.extract_slice %x[3] [4] [-1] : tensor<4xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @running_sum
// CHECK: scf.for %[[I:.*]] = %c1{{.*}} to %c8{{.*}} iter_args(%[[TOTALS:.*]] = %arg0)
// CHECK: %[[BEFORE:.*]] = arith.subi %[[I]], %c1
// CHECK-NEXT: %[[TOTAL:.*]] = tensor.extract %[[TOTALS]][%[[BEFORE]]]
// CHECK-NEXT: %[[TERM:.*]] = tensor.extract %[[TOTALS]][%[[I]]]
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[TOTAL]], %[[TERM]]
// CHECK-NEXT: tensor.insert %[[SUM]] into %[[TOTALS]][%[[I]]]
func.func @running_sum(%x: tensor<8xf32> {pw.inplace = 0}) -> tensor<8xf32> {
  %y = kernel.scanned add %x along 0 : tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @scatter
// CHECK: scf.for %[[I:.*]] = %c0{{.*}} to %c3{{.*}} iter_args(%[[TABLE:.*]] = %arg0)
// CHECK-NEXT: %[[ID:.*]] = tensor.extract %arg2[%[[I]]]
// CHECK-NEXT: %[[PLACE:.*]] = arith.index_cast %[[ID]]
// CHECK-NEXT: %[[OLD:.*]] = tensor.extract %[[TABLE]][%[[PLACE]]]
// CHECK-NEXT: %[[TERM:.*]] = tensor.extract %arg1[%[[I]]]
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[OLD]], %[[TERM]]
// CHECK-NEXT: tensor.insert %[[SUM]] into %[[TABLE]][%[[PLACE]]]
func.func @scatter(%table: tensor<8xf32>, %terms: tensor<3xf32>, %ids: tensor<3xi64>) -> tensor<8xf32> {
  %y = kernel.scattered add %terms into %table at(%ids) dims [-1] : tensor<3xf32>, tensor<8xf32>, tensor<3xi64>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @loop
// CHECK: %[[ENDS:.*]]:2 = scf.while (%[[STEP:.*]] = %c0, %{{.*}} = %arg0)
// CHECK-NEXT: arith.cmpi slt, %[[STEP]], %arg1
// CHECK: %[[NEXT:.*]] = arith.addf
// CHECK: scf.yield %{{.*}}, %[[NEXT]]
// CHECK: return %[[ENDS]]#1
func.func @loop(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %taken, %y = kernel.loop %n carries(%x : tensor<4xf32>) {
  ^bb0(%step: index, %now: tensor<4xf32>):
    %next = arith.addf %now, %now : tensor<4xf32>
    kernel.next %next : tensor<4xf32>
  } : tensor<4xf32>
  return %y : tensor<4xf32>
}

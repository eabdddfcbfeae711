// RUN: pw-opt %s --pw-autodiff | FileCheck %s

!v = tensor<50xf32>
!m = tensor<50x50xf32>

// Only the mask has the batch, so the slopes are computed once for all rows.
// CHECK-LABEL: func.func private @f_jacrev
// CHECK: %[[MASK:.*]] = pw.eq %{{.*}} : tensor<50x1xi64>, tensor<50xi64>
// CHECK-NOT: tensor<50x50xf32>
// CHECK: pw.cos %arg0 : tensor<50xf32>
// CHECK-NOT: tensor<50x50xf32>
// CHECK: %[[ROWS:.*]] = pw.select %[[MASK]]
// CHECK-NEXT: return %{{.*}}, %[[ROWS]]
func.func private @f(%x: !v) -> !v {
  %s = pw.sin %x : !v
  %y = pw.exp %s : !v
  return %y : !v
}

// The Jacobian of a scalar is a gradient, with no mask.
// CHECK-LABEL: func.func private @g_jacrev
// CHECK-NOT: pw.{{iota|select}}
// CHECK: return
func.func private @g(%x: !v) -> tensor<f32> {
  %y = pw.contract %x, %x subscripts "k,k->" : !v
  return %y : tensor<f32>
}

// CHECK-LABEL: @main
// CHECK-NEXT: call @f_jacrev(%arg0)
// CHECK-NEXT: call @g_jacrev(%arg0)
func.func @main(%x: !v) -> (!m, !v) {
  %y, %rows = pw.jacrev @f(%x) wrt [0] : (!v) -> (!v, !m)
  %z, %gradient = pw.jacrev @g(%x) wrt [0] : (!v) -> (tensor<f32>, !v)
  return %rows, %gradient : !m, !v
}

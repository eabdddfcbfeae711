// RUN: pw-opt %s --split-input-file --pw-autodiff --pw-inline --pw-decompose --cse --pw-to-linalg --pw-cut-blocks | FileCheck %s

// The last rows, which fill no block, follow the loop.
// CHECK-LABEL: @rows
// CHECK: kernel.loop %c512 dims [0] independent
// CHECK: linalg.matmul {{.*}} -> tensor<8x8192xf32>
// CHECK: linalg.matmul {{.*}} -> tensor<8x8xf32>
// CHECK: kernel.next
// CHECK: linalg.matmul {{.*}} -> tensor<3x8192xf32>
// CHECK: tensor.concat
// CHECK-NOT: 4099x8192
func.func @rows(%q: tensor<4099x8xf32>, %k: tensor<8x8192xf32>, %v: tensor<8192x8xf32>) -> tensor<4099x8xf32> {
  %s = pw.mm %q, %k : tensor<4099x8xf32>, tensor<8x8192xf32>
  %p = pw.softmax %s axes [1] : tensor<4099x8192xf32>
  %y = pw.mm %p, %v : tensor<4099x8192xf32>, tensor<8192x8xf32>
  return %y : tensor<4099x8xf32>
}

// -----

// A middle that is not much larger than the weights stays whole.
// CHECK-LABEL: @dense
// CHECK-NOT: kernel.loop
func.func @dense(%x: tensor<512x768xf32>, %up: tensor<768x3072xf32>, %down: tensor<3072x768xf32>) -> tensor<512x768xf32> {
  %h = pw.mm %x, %up : tensor<512x768xf32>, tensor<768x3072xf32>
  %a = pw.tanh %h : tensor<512x3072xf32>
  %y = pw.mm %a, %down : tensor<512x3072xf32>, tensor<3072x768xf32>
  return %y : tensor<512x768xf32>
}

// -----

// The batch comes first. The gradient by the keys is a carry of the loop over rows, which
// adds to the range that the mask leaves. That range is found once for the whole batch.
// CHECK-LABEL: @masked
// CHECK: %{{.*}}, %[[ENDS:.*]]:2 = kernel.loop {{.*}} dims [0, 0] independent
// CHECK: kernel.next {{.*}} : tensor<1xi64>, tensor<1xi64>
// CHECK: kernel.loop %c8 {{.*}} independent
// CHECK: kernel.loop {{.*}} carries(
// CHECK: tensor.extract %[[ENDS]]#0
// CHECK-NOT: x2048xf32>) -> tensor<1x{{[0-9]+}}x2048xf32>
// CHECK: linalg.batch_matmul {{.*}} -> tensor<1x{{[0-9]+}}x?xf32>
// CHECK: kernel.scattered add {{.*}} from[
!x = tensor<8x2048x16xf32>
!s = tensor<8x2048x2048xf32>
func.func private @attend(%q: !x, %k: !x, %keep: tensor<2048x2048xi1>) -> !x {
  %s = pw.contract %q, %k subscripts "hmd,hnd->hmn" : !x
  %off = pw.constant 0xFF800000 : f32
  %masked = pw.select %keep, %s, %off : tensor<2048x2048xi1>, !s, tensor<f32>
  %p = pw.softmax %masked axes [2] : !s
  %y = pw.bmm %p, %k : !s, !x
  return %y : !x
}
func.func @masked(%q: !x, %k: !x, %keep: tensor<2048x2048xi1>) -> !x {
  %y, %dk = pw.vjp @attend(%q, %k, %keep, %q) wrt [1] : (!x, !x, tensor<2048x2048xi1>, !x) -> (!x, !x)
  return %dk : !x
}

// -----

// A finite number does not make the scores count for nothing.
// CHECK-LABEL: @finite
// CHECK: kernel.loop
// CHECK-NOT: tensor.extract %
!x = tensor<2048x16xf32>
!s = tensor<2048x2048xf32>
func.func @finite(%q: !x, %keep: tensor<2048x2048xi1>) -> !x {
  %s = pw.contract %q, %q subscripts "md,nd->mn" : !x
  %off = pw.constant -1.0e9 : f32
  %masked = pw.select %keep, %s, %off : tensor<2048x2048xi1>, !s, tensor<f32>
  %p = pw.softmax %masked axes [1] : !s
  %y = pw.mm %p, %q : !s, !x
  return %y : !x
}

// -----

// Sums along both axes leave no axis free, so a second loop computes the product again.
// CHECK-LABEL: @both_axes
// CHECK: kernel.loop
// CHECK: linalg.matmul ins(%{{.*}} : tensor<{{[0-9]+}}x8xf32>, tensor<8x{{[0-9]+}}xf32>)
// CHECK: kernel.loop
// CHECK: linalg.matmul ins(%{{.*}} : tensor<{{[0-9]+}}x8xf32>, tensor<8x{{[0-9]+}}xf32>)
// CHECK-NOT: 4096x4096
!x = tensor<4096x8xf32>
!s = tensor<4096x4096xf32>
func.func @both_axes(%q: !x) -> !x {
  %s = pw.contract %q, %q subscripts "md,nd->mn" : !x
  %rows = pw.sum %s axes [1] keep_dims : !s
  %columns = pw.sum %s axes [0] keep_dims : !s
  %a = pw.div %s, %rows : !s, tensor<4096x1xf32>
  %b = pw.div %a, %columns : !s, tensor<1x4096xf32>
  %y = pw.mm %b, %q : !s, !x
  return %y : !x
}

// -----

// The second loop compares the scores with maxima from the first, so it reads them and has no product of its own.
// CHECK-LABEL: @ties
// CHECK: linalg.matmul {{.*}} -> tensor<{{.*}}>
// CHECK-NOT: linalg.matmul ins(%{{.*}} : tensor<{{[0-9]+}}x8xf32>, tensor<8x{{[0-9]+}}xf32>)
func.func @ties(%q: tensor<4096x8xf32>, %k: tensor<8x4096xf32>, %v: tensor<4096x4xf32>) -> tensor<4096x4xf32> {
  %s = pw.mm %q, %k : tensor<4096x8xf32>, tensor<8x4096xf32>
  %rows = pw.reduce_max %s axes [1] keep_dims : tensor<4096x4096xf32>
  %columns = pw.reduce_max %s axes [0] keep_dims : tensor<4096x4096xf32>
  %a = pw.eq %s, %rows : tensor<4096x4096xf32>, tensor<4096x1xf32>
  %b = pw.eq %s, %columns : tensor<4096x4096xf32>, tensor<1x4096xf32>
  %both = pw.and %a, %b : tensor<4096x4096xi1>
  %p = pw.cast %both : tensor<4096x4096xi1> -> tensor<4096x4096xf32>
  %y = pw.mm %p, %v : tensor<4096x4096xf32>, tensor<4096x4xf32>
  return %y : tensor<4096x4xf32>
}

// RUN: pw-opt %s --pw-decompose | FileCheck %s

// A product of halves rounds once, at the end.
// CHECK-LABEL: @addmm
// CHECK: %[[PRODUCT:.*]] = pw.contract %{{.*}} subscripts "mk,kn->mn" : tensor<2x2xf32>
// CHECK: %[[SUM:.*]] = pw.axpy %{{.*}}, %[[PRODUCT]],
// CHECK: pw.cast %[[SUM]] : tensor<2x2xf32> -> tensor<2x2xf16>
func.func @addmm(%a: tensor<2x2xf16>, %s: tensor<f16>) -> tensor<2x2xf16> {
  %y = pw.addmm %a, %a, %a, %s, %s : tensor<2x2xf16>, tensor<2x2xf16>, tensor<2x2xf16>, tensor<f16>
  return %y : tensor<2x2xf16>
}

// CHECK-LABEL: @align
// CHECK-NEXT: pw.reshape %arg0 : tensor<5xf32> -> tensor<1x1x1x5xf32>
func.func @align(%x: tensor<5xf32>, %like: tensor<2x3x4x5xf32>) -> tensor<1x1x1x5xf32> {
  %y = pw.align %x, %like axis_name "C" order "NHWC" : tensor<5xf32>, tensor<2x3x4x5xf32>
  return %y : tensor<1x1x1x5xf32>
}

// The batch is summed inside the product.
// CHECK-LABEL: @addbmm
// CHECK-NEXT: pw.contract %arg0, %arg0 subscripts "bmk,bkn->mn"
// CHECK-NOT: pw.sum
func.func @addbmm(%a: tensor<3x2x2xf32>, %s: tensor<f32>) -> tensor<2x2xf32> {
  %y = pw.addbmm %s, %a, %a, %s, %s : tensor<f32>, tensor<3x2x2xf32>, tensor<3x2x2xf32>, tensor<f32>
  return %y : tensor<2x2xf32>
}

// A product that sums nothing is pointwise.
// CHECK-LABEL: @outer
// CHECK-NEXT: %[[COLUMN:.*]] = pw.reshape %arg0 : tensor<3xf32> -> tensor<3x1xf32>
// CHECK-NEXT: pw.mul %[[COLUMN]], %arg0
func.func @outer(%x: tensor<3xf32>) -> tensor<3x3xf32> {
  %y = pw.ger %x, %x : tensor<3xf32>
  return %y : tensor<3x3xf32>
}

// CHECK-LABEL: @pad
// CHECK: %[[MARGIN:.*]] = pw.expand %arg1, %{{.*}} : tensor<f32>, tensor<?x2xf32>
// CHECK-NEXT: %[[Y:.*]] = pw.concat %arg0, %[[MARGIN]] axis 1
// CHECK-NEXT: return %[[Y]], %arg0
func.func @pad(%x: tensor<?x3xf32>, %value: tensor<f32>) -> (tensor<?x5xf32>, tensor<?x3xf32>) {
  %y = pw.pad %x, %value low [0, 0] high [0, 2] : tensor<?x3xf32>, tensor<f32>
  %same = pw.pad %x, %value low [0, 0] high [0, 0] : tensor<?x3xf32>, tensor<f32>
  return %y, %same : tensor<?x5xf32>, tensor<?x3xf32>
}

// CHECK-LABEL: @logsumexp
// CHECK-NEXT: %[[SHIFT:.*]] = pw.finite_max %arg0 axes [1] keep_dims
// CHECK-NEXT: pw.sub %arg0, %[[SHIFT]]
// CHECK-NEXT: pw.exp
// CHECK-NEXT: pw.sum
// CHECK-NEXT: %[[LOG:.*]] = pw.log
// CHECK-NEXT: pw.add %[[LOG]], %[[SHIFT]]
func.func @logsumexp(%x: tensor<4x9xf32>) -> tensor<4xf32> {
  %y = pw.logsumexp %x axes [1] : tensor<4x9xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @basic
// CHECK-NEXT: pw.lerp
// CHECK-NEXT: return
func.func @basic(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = pw.lerp %x, %x, %x : tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @transposed_matrix
// CHECK: pw.contract {{.*}}%arg0, %arg1
func.func @transposed_matrix(%x: tensor<9x4xf32>, %g: tensor<9xf32>) -> tensor<4xf32> {
  %t = "pw.transpose"(%x) {permutation = array<i64: 1, 0>} : (tensor<9x4xf32>) -> tensor<4x9xf32>
  %y = pw.mv %t, %g : tensor<4x9xf32>, tensor<9xf32>
  return %y : tensor<4xf32>
}

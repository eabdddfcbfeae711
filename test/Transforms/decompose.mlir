// RUN: pw-opt %s --pw-decompose | FileCheck %s

// A product of halves rounds once, at the end.
// CHECK-LABEL: @addmm
// CHECK: %[[PRODUCT:.*]] = pw.mm %{{.*}} : tensor<2x2xf32>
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

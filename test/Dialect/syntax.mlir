// RUN: pw-opt %s | pw-opt | FileCheck %s

// CHECK-LABEL: @inferred
func.func @inferred(%x: tensor<?x1x4xf32>, %y: tensor<3x?xf32>, %n: index) -> (tensor<?x3x4xi1>, tensor<?x?x4xf32>) {
  // CHECK: pw.constant 5.000000e-01 : f32
  %half = pw.constant 0.5 : f32
  // CHECK: pw.max %{{.*}}, %{{.*}} split_ties : tensor<?x1x4xf32>, tensor<3x?xf32>{{$}}
  %max = pw.max %x, %y split_ties : tensor<?x1x4xf32>, tensor<3x?xf32>
  %less = pw.lt %max, %half : tensor<?x3x4xf32>, tensor<f32>
  // CHECK: pw.sum %{{.*}} axes [0, -1] keep_dims : tensor<?x3x4xf32>{{$}}
  %sum = pw.sum %max axes [0, -1] keep_dims : tensor<?x3x4xf32>
  // CHECK: pw.neg %{{.*}} : tensor<1x3x1xf32>{{$}}
  %neg = pw.neg %sum : tensor<1x3x1xf32>
  // CHECK: pw.exp %{{.*}} : tensor<?x3x4xf32> -> tensor<?x?x4xf32>
  %vague = pw.exp %max : tensor<?x3x4xf32> -> tensor<?x?x4xf32>
  // CHECK: pw.iota %{{.*}} axis 1 : tensor<?x2xi32>
  %iota = pw.iota %n axis 1 : tensor<?x2xi32>
  // CHECK: pw.reshape %{{.*}}, %{{.*}} : tensor<3x?xf32> -> tensor<?xf32>
  %flat = pw.reshape %y, %n : tensor<3x?xf32> -> tensor<?xf32>
  return %less, %vague : tensor<?x3x4xi1>, tensor<?x?x4xf32>
}

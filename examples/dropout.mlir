// Dropout. The mask is a pure function of the seed, so the backward draws it again
// and nothing of the input's size is kept.
//
// RUN: pw-run %s --entry kept_share --input 400x500xf32=1 --input i64=7 --input f32=0.25 \
// RUN:   --expect f32=1 --expect f32=0.75 --atol 0.005
// RUN: pw-run %s --input 9x40xf32=randn --input i64=7 --input f32=0.25 --grad 0 --check-grad
// RUN: pw-opt %s --pw-autodiff="func=main wrt=0" | FileCheck %s
// CHECK: func.func @main_backward(%{{.*}}: tensor<i64>, %{{.*}}: tensor<f32>, %{{.*}}: tensor<?x0xf32>, %{{.*}}: tensor<?x0xf32>, %{{.*}}: tensor<?x?xf32>) ->

!x = tensor<?x?xf32>
!s = tensor<f32>

func.func @main(%x: !x, %seed: tensor<i64>, %rate: !s) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %x, %c0 : !x
  %columns = tensor.dim %x, %c1 : !x
  %noise = pw.rand %seed, %rows, %columns : tensor<i64> -> !x
  %keeps = pw.ge %noise, %rate : !x, !s

  %zero = pw.constant 0.0 : f32
  %one = pw.constant 1.0 : f32
  %share = pw.sub %one, %rate : !s
  %scaled = pw.div %x, %share : !x, !s
  %y = pw.select %keeps, %scaled, %zero : tensor<?x?xi1>, !x, !s
  return %y : !x
}

// The mean of the result, and the share of it that is not zero.
func.func @kept_share(%x: !x, %seed: tensor<i64>, %rate: !s) -> (!s, !s) {
  %y = call @main(%x, %seed, %rate) : (!x, tensor<i64>, !s) -> !x
  %kept = pw.sign %y : !x
  %mean = pw.mean %y axes [0, 1] : !x
  %share = pw.mean %kept axes [0, 1] : !x
  return %mean, %share : !s, !s
}

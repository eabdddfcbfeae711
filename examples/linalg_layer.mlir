// A dense layer as another compiler would write it, with no op of pw's.
//
// RUN: pw-run %s --input 2x3xf32=randn --input 3x4xf32=randn --check-grad

func.func @main(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x4xf32>
  %z = linalg.matmul ins(%x, %w : tensor<2x3xf32>, tensor<3x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
  %y = math.tanh %z : tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

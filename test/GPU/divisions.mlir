// RUN: pw-opt %s --pw-gpu-pipeline | FileCheck %s

// The f32 quotient once took the reciprocal that the later f16 one had built.
// CHECK: nvvm.kernel
func.func @main(%a: tensor<64xf16>, %b: tensor<64xf16>) -> (tensor<64xf32>, tensor<64xf16>) {
  %x = pw.cast %a : tensor<64xf16> -> tensor<64xf32>
  %y = pw.cast %b : tensor<64xf16> -> tensor<64xf32>
  %wide = pw.div %x, %y : tensor<64xf32>
  %c = pw.neg %a : tensor<64xf16>
  %half = pw.div %c, %b : tensor<64xf16>
  return %wide, %half : tensor<64xf32>, tensor<64xf16>
}

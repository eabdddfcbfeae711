// RUN: pw-opt %s --pw-to-linalg | FileCheck %s

// An empty slice may start at the end of its axis, where tensor.extract_slice may not.
// CHECK-LABEL: @at_the_end
// CHECK-NOT: tensor.extract_slice
// CHECK: return
func.func @at_the_end(%x: tensor<4x1xf32>) -> tensor<4x0xf32> {
  %y = pw.slice %x axis 1 start 1 stop 1 : tensor<4x1xf32>
  return %y : tensor<4x0xf32>
}

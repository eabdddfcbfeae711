// RUN: pw-opt %s --split-input-file --pw-autodiff --pw-inline --pw-split-loops --pw-to-linalg --pw-cut-blocks | FileCheck %s

// A block goes forward and backward, and its tape is its own. The scalar's gradient is partial.
// CHECK-LABEL: @lanes
// CHECK-NOT: 300x4096
// CHECK: kernel.loop {{.*}} independent
// CHECK: kernel.loop %c300 carries({{.*}} : tensor<256xf32>)
// CHECK: kernel.loop %c300 {{.*}} reverse
// CHECK-NOT: 300x4096
!v = tensor<4096xf32>
func.func private @step(%c: !v, %w: tensor<f32>) -> !v {
  %x = pw.mul %c, %w : !v, tensor<f32>
  %y = pw.sin %x : !v
  return %y : !v
}
func.func private @f(%c: !v, %w: tensor<f32>) -> !v {
  %n = arith.constant 300 : index
  %y = pw.scan @step(%c) with(%w) steps %n : (!v, tensor<f32>, index) -> !v
  return %y : !v
}
func.func @lanes(%c: !v, %w: tensor<f32>) -> (!v, tensor<f32>) {
  %y, %dc, %dw = pw.vjp @f(%c, %w, %c) wrt [0, 1] : (!v, tensor<f32>, !v) -> (!v, !v, tensor<f32>)
  return %dc, %dw : !v, tensor<f32>
}

// -----

// The lanes meet in a sum that the next step reads.
// CHECK-LABEL: @mixed
// CHECK-NOT: independent
!v = tensor<4096xf32>
func.func private @step(%c: !v) -> !v {
  %total = pw.sum %c axes [0] : !v
  %y = pw.div %c, %total : !v, tensor<f32>
  return %y : !v
}
func.func @mixed(%c: !v) -> !v {
  %n = arith.constant 300 : index
  %y = pw.scan @step(%c) steps %n : (!v, index) -> !v
  return %y : !v
}

// -----

// They meet in a shift, but only along the second axis.
// CHECK-LABEL: @shifted
// CHECK: independent
// CHECK: kernel.loop %c300 carries({{.*}} : tensor<1x512xf32>)
!m = tensor<64x512xf32>
func.func private @step(%c: !m) -> !m {
  %r = pw.reverse %c axes [1] : !m
  %y = pw.add %c, %r : !m
  return %y : !m
}
func.func @shifted(%c: !m) -> !m {
  %n = arith.constant 300 : index
  %y = pw.scan @step(%c) steps %n : (!m, index) -> !m
  return %y : !m
}

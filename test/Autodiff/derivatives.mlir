// RUN: pw-opt %s --pw-autodiff --split-input-file | FileCheck %s

!m = tensor<4x8xf32>
!v = tensor<8xf32>

func.func private @squash(%x: !m) -> !m {
  %y = pw.tanh %x : !m
  return %y : !m
}

func.func private @layer(%x: !m, %bias: !v) -> !m {
  %z = pw.add %x, %bias : !m, !v
  %y = call @squash(%z) : (!m) -> !m
  %w = pw.mul %y, %bias : !m, !v
  return %w : !m
}

// The bias is used twice, but summed down once, and nothing is written for x.
// CHECK-LABEL: func.func private @layer_vjp
// CHECK-NOT: pw.select
// CHECK: pw.tanh_slope
// CHECK: %[[BOTH:.*]] = pw.add
// CHECK-NEXT: %[[GRADIENT:.*]] = pw.unexpand %[[BOTH]], %arg1
// CHECK-NEXT: return %{{.*}}, %[[GRADIENT]]
// CHECK-LABEL: func.func @main
// CHECK-NEXT: call @layer_vjp(%arg0, %arg1, %arg2)
func.func @main(%x: !m, %bias: !v, %dy: !m) -> !v {
  %y, %dbias = pw.vjp @layer(%x, %bias, %dy) wrt [1] : (!m, !v, !m) -> (!m, !v)
  return %dbias : !v
}

// -----

!s = tensor<f32>

func.func private @guarded(%x: !s, %keeps: tensor<i1>) -> !s {
  %zero = pw.constant 0.0 : f32
  %root = pw.sqrt %x : !s
  %log = pw.log %root : !s
  %y = pw.select %keeps, %log, %zero : tensor<i1>, !s
  return %y : !s
}

// The mask is applied once, after the rules that may make NaN.
// CHECK-LABEL: func.func private @guarded_grad
// CHECK: pw.select
// CHECK: pw.div
// CHECK: %[[SLOPE:.*]] = pw.div
// CHECK: %[[CLEARED:.*]] = pw.select %arg1, %[[SLOPE]]
// CHECK-NEXT: return %{{.*}}, %[[CLEARED]]
func.func @main(%x: !s, %keeps: tensor<i1>) -> !s {
  %y, %dx = pw.grad @guarded(%x, %keeps) wrt [0] : (!s, tensor<i1>) -> (!s, !s)
  return %dx : !s
}

// -----

!s = tensor<f32>

func.func private @straight_through(%x: !s, %dy: !s) -> !s {
  return %dy : !s
}

// CHECK-LABEL: func.func private @quantize_vjp
// CHECK: call @quantize(%arg0)
// CHECK: call @straight_through(%arg0, %arg1)
func.func private @quantize(%x: !s) -> !s attributes {pw.custom_vjp = @straight_through} {
  %y = pw.floor %x : !s
  return %y : !s
}

func.func @main(%x: !s) -> !s {
  %y, %dx = pw.vjp @quantize(%x, %x) wrt [0] : (!s, !s) -> (!s, !s)
  return %dx : !s
}

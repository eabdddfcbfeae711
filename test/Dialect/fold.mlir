// RUN: pw-opt %s --canonicalize | FileCheck %s

!v = tensor<?xf32>
!s = tensor<f32>

// CHECK-LABEL: @exact
// CHECK-NEXT: %[[THIRD:.*]] = pw.constant -0.333333343 : f32
// CHECK-NEXT: return %arg0, %[[THIRD]]
func.func @exact(%x: !v) -> (!v, !s) {
  %one = pw.constant 1.0 : f32
  %three = pw.constant 3.0 : f32
  %minus_zero = pw.constant -0.0 : f32
  %a = pw.mul %one, %x : !s, !v
  %b = pw.add %a, %minus_zero : !v, !s
  %c = pw.neg %b : !v
  %d = pw.neg %c : !v
  %e = pw.pow %d, %one : !v, !s
  %f = pw.cast %e : !v -> !v
  %third = pw.div %one, %three : !s
  %negative = pw.neg %third : !s
  return %f, %negative : !v, !s
}

// -0 + 0 is +0, infinity times 0 is NaN, libm is not pw, and a ? may be stretched.
// CHECK-LABEL: @inexact
// CHECK: pw.add
// CHECK: pw.mul
// CHECK: pw.exp
// CHECK: pw.expand
func.func @inexact(%x: !v, %y: !v) -> (!v, !v, !s, !v) {
  %zero = pw.constant 0.0 : f32
  %a = pw.add %x, %zero : !v, !s
  %b = pw.mul %x, %zero : !v, !s
  %c = pw.exp %zero : !s
  %d = pw.expand %x, %y : !v
  return %a, %b, %c, %d : !v, !v, !s, !v
}

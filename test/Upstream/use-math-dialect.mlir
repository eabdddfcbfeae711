// RUN: pw-opt %s --pw-use-math-dialect | FileCheck %s

// The math dialect has no sigmoid, so that stays for pw-expand-math.
// CHECK-LABEL: @functions
// CHECK-NEXT: %[[EXP:.*]] = math.exp %arg0 : f32
// CHECK-NEXT: %[[ANGLE:.*]] = math.atan2 %[[EXP]], %arg0 : f32
// CHECK-NEXT: %[[OWN:.*]] = kernel.math sigmoid(%[[ANGLE]])
// CHECK-NEXT: %[[WIDE:.*]] = math.tanh %arg1 : f64
// CHECK-NEXT: return %[[OWN]], %[[WIDE]]
func.func @functions(%x: f32, %y: f64) -> (f32, f64) {
  %exp = kernel.math exp(%x) : (f32) -> f32
  %angle = kernel.math atan2(%exp, %x) : (f32, f32) -> f32
  %own = kernel.math sigmoid(%angle) : (f32) -> f32
  %wide = kernel.math tanh(%y) : (f64) -> f64
  return %own, %wide : f32, f64
}

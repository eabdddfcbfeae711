// RUN: pw-opt %s --pw-expand-math | FileCheck %s --implicit-check-not kernel.math
// RUN: pw-opt %s --pw-expand-math=avx512 | FileCheck %s --check-prefix AVX512

// One logarithm serves both, and negative arguments leave the usual path.
// CHECK-LABEL: @lgamma_and_slope
// CHECK: kernel.rarely %{{.*}} @pw.lgamma.f64
// CHECK: kernel.rarely %{{.*}} @pw.digamma.f64
// AVX512-LABEL: @lgamma_and_slope
// AVX512: kernel.avx512 mantissa
// AVX512-NOT: kernel.avx512 mantissa
// AVX512: return
func.func @lgamma_and_slope(%x: f64) -> (f64, f64) {
  %y = kernel.math lgamma(%x) : (f64) -> f64
  %slope = kernel.math digamma(%x) : (f64) -> f64
  return %y, %slope : f64, f64
}

// No branch, and the slope costs one more division.
// CHECK-LABEL: @log_ndtr_and_slope
// CHECK-NOT: kernel.rarely
// CHECK-COUNT-4: arith.divf
// CHECK-NOT: {{arith.divf|kernel.rarely}}
// CHECK: return
func.func @log_ndtr_and_slope(%x: f64) -> (f64, f64) {
  %y = kernel.math log_ndtr(%x) : (f64) -> f64
  %slope = kernel.math log_ndtr_slope(%x) : (f64) -> f64
  return %y, %slope : f64, f64
}

// One exponential serves the value and both slopes.
// AVX512-LABEL: @logaddexp_and_slopes
// AVX512: kernel.avx512 scale
// AVX512-NOT: kernel.avx512
// AVX512: return
func.func @logaddexp_and_slopes(%a: f32, %b: f32) -> (f32, f32, f32) {
  %y = kernel.math logaddexp(%a, %b) : (f32, f32) -> f32
  %by_a = kernel.math logaddexp_slope(%a, %b) : (f32, f32) -> f32
  %by_b = kernel.math logaddexp_slope(%b, %a) : (f32, f32) -> f32
  return %y, %by_a, %by_b : f32, f32, f32
}

// Order 1 has a formula of its own; the others share a loop.
// CHECK-LABEL: @orders
// CHECK: kernel.rarely %{{.*}} @pw.trigamma.f32
// CHECK-COUNT-2: kernel.rarely %{{.*}} @pw.polygamma.f32
func.func @orders(%x: f32) -> (f32, f32, f32) {
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %three = arith.constant 3.0 : f32
  %first = kernel.math polygamma(%one, %x) : (f32, f32) -> f32
  %second = kernel.math polygamma(%two, %x) : (f32, f32) -> f32
  %third = kernel.math polygamma(%three, %x) : (f32, f32) -> f32
  return %first, %second, %third : f32, f32, f32
}

// CHECK: func.func private @pw.polygamma.f32
// CHECK: scf.while
// CHECK-NOT: func.func private @pw.polygamma

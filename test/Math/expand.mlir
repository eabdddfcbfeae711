// RUN: pw-opt %s --pw-expand-math | FileCheck %s --implicit-check-not kernel.math
// RUN: pw-opt %s --pw-expand-math=avx512 | FileCheck %s --check-prefix AVX512
// RUN: pw-opt %s --pw-expand-math="fma=false rounding=false" | not grep -e math.fma -e math.floor
// RUN: pw-opt %s --pw-expand-math=fast-math | not grep kernel.rarely

// One exp and one division serve both.
// AVX512-LABEL: @tanh_and_slope
// AVX512: kernel.avx512 scale
// AVX512-NOT: kernel.avx512
// AVX512: arith.divf
// AVX512-NOT: {{arith.divf|kernel.avx512}}
// AVX512: return
func.func @tanh_and_slope(%x: vector<8xf32>) -> (vector<8xf32>, vector<8xf32>) {
  %y = kernel.math tanh(%x) : (vector<8xf32>) -> vector<8xf32>
  %slope = kernel.math tanh_slope(%x) : (vector<8xf32>) -> vector<8xf32>
  return %y, %slope : vector<8xf32>, vector<8xf32>
}

// One range reduction serves both.
// CHECK-LABEL: @sin_and_cos
// CHECK: kernel.rarely %{{.*}} @pw.reduce_angle.f64
// CHECK-NOT: kernel.rarely
// CHECK: return
func.func @sin_and_cos(%x: f64) -> (f64, f64) {
  %sin = kernel.math sin(%x) : (f64) -> f64
  %cos = kernel.math cos(%x) : (f64) -> f64
  return %sin, %cos : f64, f64
}

// CHECK-LABEL: @cube
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: return
func.func @cube(%x: f32) -> f32 {
  %three = arith.constant 3.0 : f32
  %y = kernel.math pow(%x, %three) : (f32, f32) -> f32
  return %y : f32
}

// CHECK-LABEL: @bfloat
// CHECK: math.floor
// CHECK-NOT: arith.truncf
// CHECK: arith.trunci
func.func @bfloat(%x: vector<16xf32>) -> vector<16xbf16> {
  %whole = kernel.math floor(%x) : (vector<16xf32>) -> vector<16xf32>
  %y = arith.truncf %whole : vector<16xf32> to vector<16xbf16>
  return %y : vector<16xbf16>
}

// CHECK: func.func private @pw.reduce_angle.f64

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

// What is arithmetic already stays as it is, and so does a conversion between f32 and f64.
// CHECK-LABEL: @untouched
// CHECK-NEXT: math.sqrt
// CHECK-NEXT: arith.extf
// CHECK-NEXT: return
func.func @untouched(%x: f32) -> f64 {
  %root = math.sqrt %x : f32
  %y = arith.extf %root : f32 to f64
  return %y : f64
}

// Steps are shared within a block only, since one branch cannot use the other's.
// AVX512-LABEL: @branches
// AVX512: kernel.avx512 scale
// AVX512: else
// AVX512: kernel.avx512 scale
func.func @branches(%which: i1, %x: f32) -> f32 {
  %y = scf.if %which -> f32 {
    %e = kernel.math exp(%x) : (f32) -> f32
    scf.yield %e : f32
  } else {
    %e = kernel.math exp(%x) : (f32) -> f32
    scf.yield %e : f32
  }
  return %y : f32
}

// A small constant scale cannot overflow, so nothing guards against it.
// CHECK-LABEL: @small_scale
// CHECK-NEXT: arith.constant
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: math.fma
// CHECK-NEXT: return
func.func @small_scale(%t: f32, %a: f32, %b: f32) -> f32 {
  %scale = arith.constant 0.001 : f32
  %y = kernel.math addcmul(%t, %a, %b, %scale) : (f32, f32, f32, f32) -> f32
  return %y : f32
}

// Between a load and a store, a half is only ever bits.
// CHECK-LABEL: @stored_half
// CHECK-NOT: bf16
// CHECK: return
func.func @stored_half(%bits: i16) -> i16 {
  %half = arith.bitcast %bits : i16 to bf16
  %wide = arith.extf %half : bf16 to f32
  %negated = arith.negf %wide : f32
  %narrow = arith.truncf %negated : f32 to bf16
  %y = arith.bitcast %narrow : bf16 to i16
  return %y : i16
}

// CHECK: func.func private @pw.reduce_angle.f64

// Stored kernels hold a function by its number.
// RUN: pw-opt %s | FileCheck %s

// CHECK: kernel.math rsqrt(
// CHECK: kernel.math roundeven(
// CHECK: kernel.math pow(
// CHECK: kernel.math axpy(
// CHECK: kernel.math randperm(
func.func @f(%x: f32, %i: i64) {
  %0 = "kernel.math"(%x) <{function = 0 : i32}> : (f32) -> f32
  %1 = "kernel.math"(%x) <{function = 29 : i32}> : (f32) -> f32
  %2 = "kernel.math"(%x, %x) <{function = 39 : i32}> : (f32, f32) -> f32
  %3 = "kernel.math"(%x, %x, %x) <{function = 45 : i32}> : (f32, f32, f32) -> f32
  %4 = "kernel.math"(%i, %i, %i) <{function = 48 : i32}> : (i64, i64, i64) -> i64
  return
}

// RUN: pw-opt %s --pw-simplify-scalars | FileCheck %s
// RUN: pw-opt %s --pw-simplify-scalars=fast-math | FileCheck %s --check-prefix FAST

// CHECK: kernel.fused
// CHECK: %[[QUARTER:.*]] = arith.mulf %{{[^ ]*}}, %{{[^ ]*}} : f32
// CHECK-NEXT: %[[THIRD:.*]] = arith.divf %[[QUARTER]]
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[THIRD]]
// CHECK-NEXT: kernel.store %[[SUM]]
// FAST-NOT: arith.divf
// FAST: arith.mulf {{.*}} fastmath<nnan,nsz,contract>
func.func @f(%in: memref<?xf32>, %out: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  %three = arith.constant 3.0 : f32
  %four = arith.constant 4.0 : f32
  kernel.fused [100] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    %quarter = arith.divf %x, %four : f32
    %third = arith.divf %quarter, %three : f32
    %once = arith.addf %third, %zero : f32
    %twice = arith.addf %once, %zero : f32
    kernel.store %twice, %out[0] [1] : memref<?xf32>
  }
  return
}

// Equal steps merge, functions too.
// CHECK-LABEL: @merges
// CHECK-NEXT: %[[Y:.*]] = kernel.math exp
// CHECK-NEXT: return %[[Y]], %[[Y]]
func.func @merges(%x: f32) -> (f32, f32) {
  %a = kernel.math exp(%x) : (f32) -> f32
  %b = kernel.math exp(%x) : (f32) -> f32
  return %a, %b : f32, f32
}

// Each of these folds would change a bit: of -0, of an infinity, through a reciprocal that overflows, or through the
// host's libm.
// CHECK-LABEL: @untouched
// CHECK: arith.addf
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.divf
// CHECK-NEXT: kernel.math sin
func.func @untouched(%x: f32) -> (f32, f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0x00000001 : f32
  %sum = arith.addf %x, %zero : f32
  %product = arith.mulf %x, %zero : f32
  %quotient = arith.divf %x, %least : f32
  %sine = kernel.math sin(%least) : (f32) -> f32
  return %sum, %product, %quotient, %sine : f32, f32, f32, f32
}

// Even with fast-math, a divisor that changes along the inner loop stays one.
// FAST-LABEL: @varying_divisor
// FAST: arith.divf %[[X:.*]], %[[X]]
func.func @varying_divisor(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [100] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    %y = arith.divf %x, %x : f32
    kernel.store %y, %out[0] [1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @guards
// CHECK: %[[I:.*]] = kernel.guard {{.*}} "first {} {}"
// CHECK-NEXT: return %[[I]], %[[I]]
func.func @guards(%index: i64, %size: index) -> (i64, i64) {
  %frame = kernel.frame
  %a = kernel.guard %index below %size in %frame, "first {} {}" : i64
  %b = kernel.guard %index below %size in %frame, "second {} {}" : i64
  return %a, %b : i64, i64
}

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

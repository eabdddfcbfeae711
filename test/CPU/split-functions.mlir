// RUN: pw-opt %s --pw-cpu-split-functions=max-ops=20 | FileCheck %s
// RUN: pw-opt %s --pw-cpu-split-functions | FileCheck %s --check-prefix WHOLE
// WHOLE-NOT: call

// The outer loop is too long itself, so it stays, and its inner loops move out.
// CHECK-LABEL: func.func @long(
// CHECK: memref.alloca(%{{.*}}) : memref<?xf32>
// CHECK: call @long.part0(%arg0, %{{.*}}) : (f32, index) -> ()
// CHECK: scf.for
// CHECK-NOT: scf.for
// CHECK: call @long.part1(
// CHECK: call @long.part2(
// CHECK: %[[RESULT:.*]] = memref.load
// CHECK-NEXT: return %[[RESULT]]
func.func @long(%x: f32, %out: memref<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %square = arith.mulf %x, %x : f32
  scf.for %i = %c0 to %c9 step %c1 {
    scf.for %j = %c0 to %c9 step %c1 {
      %0 = memref.load %out[%j] : memref<?xf32>
      %1 = arith.addf %0, %square : f32
      %2 = arith.mulf %1, %1 : f32
      %3 = arith.mulf %2, %2 : f32
      %4 = arith.mulf %3, %3 : f32
      %5 = arith.mulf %4, %4 : f32
      %6 = arith.mulf %5, %5 : f32
      memref.store %6, %out[%i] : memref<?xf32>
    }
    scf.for %j = %c0 to %c9 step %c1 {
      %0 = memref.load %out[%j] : memref<?xf32>
      %1 = arith.subf %0, %square : f32
      %2 = arith.mulf %1, %1 : f32
      %3 = arith.mulf %2, %2 : f32
      %4 = arith.mulf %3, %3 : f32
      %5 = arith.mulf %4, %4 : f32
      %6 = arith.mulf %5, %5 : f32
      memref.store %6, %out[%i] : memref<?xf32>
    }
  }
  return %square : f32
}

// CHECK-LABEL: func.func @short(
// CHECK-NEXT: arith.mulf
func.func @short(%x: f32) -> f32 {
  %square = arith.mulf %x, %x : f32
  return %square : f32
}

// CHECK-LABEL: func.func private @long.part0(
// CHECK: %[[SQUARE:.*]] = arith.mulf
// CHECK: memref.store %[[SQUARE]]
// CHECK-LABEL: func.func private @long.part1(
// CHECK: arith.constant 9 : index
// CHECK: %[[SQUARE:.*]] = memref.load
// CHECK: scf.for
// CHECK: arith.addf %{{.*}}, %[[SQUARE]]

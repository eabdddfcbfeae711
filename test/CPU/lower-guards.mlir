// RUN: pw-opt %s --pw-cpu-lower-guards | FileCheck %s

// CHECK-LABEL: @twice
// CHECK: arith.cmpi uge
// CHECK: vector.reduction <or>
// CHECK: call @pw.mend_indices.x4
// CHECK: call @pw.mend_indices.x1
func.func @twice(%v: vector<4xi64>, %i: i64, %n: index) -> (vector<4xi64>, i64) {
  %frame = kernel.frame
  %w = kernel.guard %v below %n in %frame, "{} of {}" : vector<4xi64>
  %j = kernel.guard %i below %n in %frame, "{} of {}" : i64
  return %w, %j : vector<4xi64>, i64
}

// One that is still in a kernel is left for the vectoriser.
// CHECK-LABEL: @too_early
// CHECK: kernel.guard
func.func @too_early(%i: i64, %n: index) {
  kernel.fused [4] {
    %j = kernel.guard %i below %n in %n, "{} of {}" : i64
  }
  return
}

// CHECK: memref.global
// CHECK-NOT: memref.global
// CHECK: call @pwrt_bad_index

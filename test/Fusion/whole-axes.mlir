// An op that needs an axis whole makes that axis the row of its kernel.
// RUN: pw-opt %s --pw-fuse | FileCheck %s

!m = tensor<64x32xf32>

// CHECK-LABEL: @same_axis
// CHECK-NOT: memref.alloc
// CHECK: kernel.fused [64, 32]
// CHECK: %[[SUMS:.*]] = kernel.running add %{{.*}} along 1
// CHECK-NEXT: %[[GREATEST:.*]] = kernel.running max %[[SUMS]] along 1
// CHECK-NEXT: kernel.store %[[GREATEST]], %arg1
// CHECK-NOT: kernel.fused
func.func @same_axis(%x: !m) -> !m {
  %sums = kernel.scanned add %x along 1 : !m
  %greatest = kernel.scanned max %sums along 1 : !m
  return %greatest : !m
}

// A kernel has only one row.
// CHECK-LABEL: @two_axes
// CHECK: %[[BETWEEN:.*]] = memref.alloc
// CHECK: %[[SUMS:.*]] = kernel.running add %{{.*}} along 1
// CHECK-NEXT: kernel.store %[[SUMS]], %[[BETWEEN]]
// CHECK: kernel.fused [64, 32]
// CHECK-NEXT: kernel.load %[[BETWEEN]]
// CHECK-NEXT: kernel.running add %{{.*}} along 0
func.func @two_axes(%x: !m) -> !m {
  %across = kernel.scanned add %x along 1 : !m
  %down = kernel.scanned add %across along 0 : !m
  return %down : !m
}

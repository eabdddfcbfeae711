// RUN: pw-opt %s --pw-simplify-axes | FileCheck %s

// The scale tells the first axis from the others, which merge.
// CHECK-LABEL: @merges
// CHECK: kernel.fused [3, 20]
// CHECK-NEXT: kernel.load %arg0[0] [20, 1]
// CHECK-NEXT: kernel.load %arg1[0] [1, 0]
// CHECK: kernel.store %{{.*}}, %arg2[0] [20, 1]
func.func @merges(%x: memref<?xf32>, %scale: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [3, 4, 5] {
    %0 = kernel.load %x[0] [20, 5, 1] : memref<?xf32>
    %1 = kernel.load %scale[0] [1, 0, 0] : memref<?xf32>
    %2 = arith.mulf %0, %1 : f32
    kernel.store %2, %y[0] [20, 5, 1] : memref<?xf32>
  }
  return
}

// The contiguous axis goes last, and the reduction follows its axis.
// CHECK-LABEL: @reorders
// CHECK: kernel.fused [30, 40]
// CHECK-NEXT: kernel.load %arg0[0] [40, 1]
// CHECK-NEXT: kernel.reduce add %{{.*}} over [0] per [1]
// CHECK-NEXT: kernel.store %{{.*}}, %arg1[0] [0, 1]
func.func @reorders(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [40, 30] {
    %0 = kernel.load %x[0] [1, 40] : memref<?xf32>
    %1 = kernel.reduce add %0 over [1] per [0] : f32
    kernel.store %1, %y[0] [1, 0] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @gaps_between_rows
// CHECK: kernel.fused [4, 7]
// CHECK-NEXT: kernel.load %arg0[0] [9, 1]
func.func @gaps_between_rows(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [4, 7] {
    %0 = kernel.load %x[0] [9, 1] : memref<?xf32>
    kernel.store %0, %y[0] [7, 1] : memref<?xf32>
  }
  return
}

// RUN: pw-opt %s --pw-cpu-unroll-short-axes | FileCheck %s

// CHECK-LABEL: @two_short_axes
// CHECK: kernel.fused [1000]
// CHECK-COUNT-6: kernel.load
func.func @two_short_axes(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [1000, 2, 3] {
    %x = kernel.load %in[0] [6, 1, 2] : memref<?xf32>
    kernel.store %x, %out[0] [6, 3, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @long_rows
// CHECK: kernel.fused [4096, 64]
func.func @long_rows(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [4096, 64] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// The rows lie too far apart to be shuffled.
// CHECK-LABEL: @far_apart
// CHECK: kernel.fused [4096, 3]
func.func @far_apart(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [4096, 3] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

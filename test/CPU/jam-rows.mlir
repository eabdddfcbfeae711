// RUN: pw-opt %s --pw-cpu-tile --pw-cpu-jam-rows | FileCheck %s

// CHECK-LABEL: @left_over
// CHECK: kernel.fused [2, 64]
// CHECK-NEXT: kernel.load %arg0[512] [64, 1]
// CHECK: kernel.fused [2, 64]
// CHECK-NEXT: kernel.load %arg0[0] [256, 1]
func.func @left_over(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [10, 64] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @too_few
// CHECK-NOT: side by side
// CHECK: kernel.fused [3, 64]
func.func @too_few(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [3, 64] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

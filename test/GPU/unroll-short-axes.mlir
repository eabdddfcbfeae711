// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-unroll-short-axes | FileCheck %s

// Four elements of f32 fill a vector, and so keep their axis.
// CHECK: kernel.fused [100000]
// CHECK-COUNT-3: kernel.load %arg0[{{[012]}}] [3]
// CHECK-NOT: kernel.reduce
// CHECK: kernel.fused [100000, 4]
func.func @sums(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [100000, 3] {
    %v = kernel.load %x[0] [3, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [1] per [0] : f32
    kernel.store %sum, %y[0] [1, 0] : memref<?xf32>
  }
  kernel.fused [100000, 4] {
    %v = kernel.load %x[0] [4, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [1] per [0] : f32
    kernel.store %sum, %y[0] [1, 0] : memref<?xf32>
  }
  return
}

// RUN: pw-opt %s --pw-split-running | FileCheck %s

// No count of blocks divides a prime, so three points are left for a kernel of their own.
// CHECK-LABEL: @long
// CHECK: kernel.fused [16, 6250]
// CHECK: kernel.reduce add {{.*}} over [1] per [0] : f64
// CHECK: kernel.fused [17]
// CHECK: kernel.running add {{.*}} along 0 : f64
// CHECK: kernel.fused [16, 6250]
// CHECK: kernel.running add {{.*}} along 1 : f64
// CHECK: kernel.fused [1, 3]
// CHECK: kernel.store {{.*}}, %arg1[100000]
func.func @long(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [100003] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    %y = kernel.running add %x along 0 : f32
    kernel.store %y, %out[0] [1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @product
// CHECK-NEXT: kernel.fused [100003]
func.func @product(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [100003] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    %y = kernel.running mul %x along 0 : f32
    kernel.store %y, %out[0] [1] : memref<?xf32>
  }
  return
}

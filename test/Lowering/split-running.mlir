// RUN: pw-opt %s --pw-split-running | FileCheck %s

// No count of blocks divides a prime, so 35 points are left for a kernel of their own.
// CHECK-LABEL: @long
// CHECK: kernel.fused [64, 1562]
// CHECK: kernel.reduce add {{.*}} over [1] per [0] : f64
// CHECK: kernel.fused [65]
// CHECK: kernel.running add {{.*}} along 0 : f64
// CHECK: kernel.fused [64, 1562]
// CHECK: kernel.running add {{.*}} along 1 : f64
// CHECK: kernel.fused [1, 35]
// CHECK: kernel.store {{.*}}, %arg1[99968]
func.func @long(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [100003] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    %y = kernel.running add %x along 0 : f32
    kernel.store %y, %out[0] [1] : memref<?xf32>
  }
  return
}

// A length that turns out short has no blocks, and is all left over.
// CHECK-LABEL: @unknown
// CHECK: %[[BLOCKS:.*]] = arith.select %{{.*}}, %c64, %c0
// CHECK: kernel.fused [%[[BLOCKS]], %[[EACH:.*]]] {
// CHECK: kernel.reduce add {{.*}} over [1] per [0] : f64
// CHECK: kernel.fused [%[[BLOCKS]], %[[EACH]]]
// CHECK: kernel.fused [1, %
func.func @unknown(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [%n] {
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

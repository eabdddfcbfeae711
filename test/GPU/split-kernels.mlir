// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-split-products --pw-gpu-split-kernels | FileCheck %s

// The left operand has no contiguous axis, so it is packed first.
// CHECK-LABEL: @product
// CHECK: kernel.fused [1, 4, 8]
// CHECK-NEXT: kernel.load %arg0[0] [0, 16, 2]
// CHECK-NEXT: kernel.store %{{.*}} [32, 8, 1]
// CHECK: kernel.matmul f32 [{{.*}} into %arg2[%{{.*}}] parts
// CHECK-NEXT: return
func.func @product(%a: memref<?xf32>, %b: memref<?xf32>, %c: memref<?xf32>) {
  %two = arith.constant 2 : index
  %five = arith.constant 5 : index
  %terms = arith.constant 8 : index
  kernel.fused [4, 5] {
    %row = kernel.fiber %a[0] [16, 0] step %two : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %b[0] [0, 1] step %five : memref<?xf32> -> tensor<?xf32>
    %dot = kernel.dot %row, %column length %terms : tensor<?xf32>, tensor<?xf32> -> f32
    kernel.store %dot, %c[0] [5, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @crossed
// CHECK: kernel.fused
// CHECK: over [0]
// CHECK-NOT: over [1]
// CHECK: kernel.fused
// CHECK: over [1]
func.func @crossed(%x: memref<?xf32>, %a: memref<?xf32>, %b: memref<?xf32>) {
  kernel.fused [100, 100, 8] {
    %v = kernel.load %x[0] [800, 8, 1] : memref<?xf32>
    %down = kernel.reduce add %v over [0] per [1, 2] : f32
    %across = kernel.reduce add %v over [1] per [0, 2] : f32
    kernel.store %down, %a[0] [0, 8, 1] : memref<?xf32>
    kernel.store %across, %b[0] [8, 0, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @unknown_row
// CHECK: scf.if
// CHECK-NEXT: #kernel.schedule<row = [1], lanes = 4, vectors = 2, held = true, skewed = true>
// CHECK: scf.if
// CHECK-NEXT: #kernel.schedule<row = [1], lanes = 4, vectors = 1, held = false, shared = {{[0-9]+}}, skewed = true>
// CHECK: scf.if
// CHECK-NEXT: #kernel.schedule<row = [1], lanes = 4, vectors = 2, held = false, skewed = true>
func.func @unknown_row(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [64, %n] {
    %v = kernel.load %x[0] [%n, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [1] per [0] : f32
    %share = arith.divf %v, %sum : f32
    kernel.store %share, %y[0] [%n, 1] : memref<?xf32>
  }
  return
}

// The column sums read the argument again, so it is overwritten after them.
// CHECK-LABEL: @in_place
// CHECK: kernel.fused
// CHECK-NOT: kernel.store %{{.*}}, %arg0
// CHECK: kernel.fused
// CHECK: over [0]
// CHECK-NOT: kernel.store %{{.*}}, %arg0
// CHECK: kernel.fused
// CHECK-NOT: kernel.reduce
// CHECK: kernel.store %{{.*}}, %arg0
func.func @in_place(%io: memref<?xf32>, %columns: memref<?xf32>) {
  kernel.fused [64, 100000] {
    %x = kernel.load %io[0] [100000, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    %down = kernel.reduce add %y over [0] per [1] : f32
    kernel.store %down, %columns[0] [0, 1] : memref<?xf32>
    kernel.store %y, %io[0] [100000, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @one_kernel_serves
// CHECK: #kernel.schedule<row = [1], lanes = 4, vectors = 1, held = true>
// CHECK-NOT: kernel.fused
func.func @one_kernel_serves(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [4096, 64] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// RUN: pw-opt %s --pw-cpu-split-products | FileCheck %s

// One term is left over.
// CHECK-LABEL: @few_tiles
// CHECK: kernel.fused [2, 32, 32]
// CHECK: kernel.fiber %arg0[0] [512, 1025, 0]
// CHECK: kernel.dot {{.*}} length %c512
// CHECK: kernel.fused [32, 32]
// CHECK: kernel.fiber %arg0[1024] [1025, 0]
// CHECK: kernel.dot {{.*}} length %c1{{(_[0-9]+)?}} :
// CHECK-COUNT-2: arith.addf
func.func @few_tiles(%x: memref<?xf32>, %y: memref<?xf32>) {
  %one = arith.constant 1 : index
  %n = arith.constant 1025 : index
  kernel.fused [32, 32] {
    %row = kernel.fiber %x[0] [1025, 0] step %one : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %x[0] [0, 1025] step %one : memref<?xf32> -> tensor<?xf32>
    %dot = kernel.dot %row, %column length %n : tensor<?xf32>, tensor<?xf32> -> f32
    kernel.store %dot, %y[0] [32, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @many_tiles
// CHECK-NOT: memref.alloc
func.func @many_tiles(%x: memref<?xf32>, %y: memref<?xf32>) {
  %one = arith.constant 1 : index
  %n = arith.constant 1025 : index
  kernel.fused [2048, 2048] {
    %row = kernel.fiber %x[0] [1025, 0] step %one : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %x[0] [0, 1025] step %one : memref<?xf32> -> tensor<?xf32>
    %dot = kernel.dot %row, %column length %n : tensor<?xf32>, tensor<?xf32> -> f32
    kernel.store %dot, %y[0] [2048, 1] : memref<?xf32>
  }
  return
}

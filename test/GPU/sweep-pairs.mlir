// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-sweep-pairs | FileCheck %s

// The sum of a row comes first. The sum down the columns loads it, and has a launch of its own.
// CHECK-LABEL: @both_ways
// CHECK: gpu.launch
// CHECK: gpu.barrier
// CHECK: memref.load %arg1
// CHECK: gpu.barrier
// CHECK-COUNT-4: math.fma
// CHECK: for 4 points in each thread
// CHECK: kernel.fused [32, 16384]
// CHECK: gpu.launch
// CHECK: arith.divf
// CHECK: kernel.fused [32, 16384]
// CHECK: kernel.fused [16384]
// CHECK: kernel.store %{{.*}}, %arg2[0] [1]
func.func @both_ways(%xs: memref<?xf32>, %ys: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [16384, 16384] {
    %x = kernel.load %xs[0] [1, 0] : memref<?xf32>
    %y = kernel.load %ys[0] [0, 1] : memref<?xf32>
    %term = arith.mulf %x, %y fastmath<contract> : f32
    %row = kernel.reduce add %term over [1] per [0] : f32
    %share = arith.divf %term, %row : f32
    %column = kernel.reduce add %share over [0] per [1] : f32
    kernel.store %column, %out[0] [0, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @few_results
// CHECK: kernel.all_reduce (max
// CHECK: points in each warp
func.func @few_results(%xs: memref<?xf32>, %ys: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [10000000, 25] {
    %x = kernel.load %xs[0] [1, 0] : memref<?xf32>
    %y = kernel.load %ys[0] [0, 1] : memref<?xf32>
    %term = arith.subf %x, %y : f32
    %most = kernel.reduce max %term over [0] per [1] : f32
    kernel.store %most, %out[0] [0, 1] : memref<?xf32>
  }
  return
}

// A kernel that reads a whole tensor is bound by memory.
// CHECK-LABEL: @stored
// CHECK-NOT: gpu.launch
func.func @stored(%xs: memref<?xf32>, %ys: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [16384, 16384] {
    %x = kernel.load %xs[0] [16384, 1] : memref<?xf32>
    %y = kernel.load %ys[0] [0, 1] : memref<?xf32>
    %term = arith.mulf %x, %y : f32
    %row = kernel.reduce add %term over [1] per [0] : f32
    kernel.store %row, %out[0] [1, 0] : memref<?xf32>
  }
  return
}

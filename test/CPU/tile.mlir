// RUN: pw-opt %s --pw-cpu-tile | FileCheck %s

// Each chunk sums its rows into a partial of its own, and a second kernel merges them.
// CHECK-LABEL: @column_sum
// CHECK: %[[PARTIALS:.*]] = memref.alloc(%c8192)
// CHECK: kernel.parallel %c8 work
// CHECK: kernel.fused [1024]
// CHECK: kernel.store %{{.*}}, %[[PARTIALS]]
// CHECK: kernel.fused [16, 1024]
// CHECK: kernel.accumulate add %{{.*}} over [0], %[[PARTIALS]]
// CHECK: kernel.parallel
// CHECK: kernel.fused [8, 1024]
// CHECK: kernel.reduce add %{{.*}} over [0] per [1]
func.func @column_sum(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [128, 1024] {
    %x = kernel.load %in[0] [1024, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [0] per [1] : f32
    kernel.store %sum, %out[0] [0, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @past_the_cache
// CHECK: kernel.fused [65536] streaming %true
func.func @past_the_cache(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [16777216] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    kernel.store %x, %out[0] [1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @product
// CHECK: kernel.parallel
// CHECK: %[[TILE:.*]] = memref.alloc
// CHECK: call @pwrt_matmul({{.*}}) {kernel.product}
// CHECK: kernel.fused
// CHECK-NEXT: kernel.load %[[TILE]]
func.func @product(%a: memref<?xf32>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %c240 = arith.constant 240 : index
  kernel.fused [240, 240] {
    %row = kernel.fiber %a[0] [240, 0] step %c1 : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %a[0] [0, 1] step %c240 : memref<?xf32> -> tensor<?xf32>
    %dot = kernel.dot %row, %column length %c240 : tensor<?xf32>, tensor<?xf32> -> f32
    kernel.store %dot, %out[0] [240, 1] : memref<?xf32>
  }
  return
}

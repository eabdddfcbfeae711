// RUN: pw-opt %s --pw-cpu-unroll-short-axes --pw-cpu-vectorize | FileCheck %s

// The later index is read no further than the last, and is not checked.
// CHECK-LABEL: @rows
// CHECK: kernel.guard
// CHECK: arith.subi %c4999
// CHECK: arith.minsi
// CHECK: memref.load %arg0
// CHECK-NOT: kernel.guard
// CHECK-COUNT-2: memref.prefetch %arg1
// CHECK: vector.load %arg1
func.func @rows(%ids: memref<?xi64>, %table: memref<?xf32>, %out: memref<?xf32>) {
  %count = arith.constant 100000 : index
  %width = arith.constant 16 : i64
  %frame = kernel.frame
  kernel.fused [5000, 16] {
    %id = kernel.load %ids[0] [1, 0] : memref<?xi64>
    %row = kernel.guard %id below %count in %frame, "{} {}" : i64
    %at = arith.muli %row, %width : i64
    %x = kernel.gather %table[0] [0, 1] at %at : memref<?xf32>
    kernel.store %x, %out[0] [16, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @elements
// CHECK-NOT: memref.prefetch %arg2
// CHECK: memref.prefetch %arg1
// CHECK-NOT: memref.prefetch %arg2
func.func @elements(%ids: memref<?xi64>, %large: memref<?xf32>, %small: memref<?xf32>) {
  %many = arith.constant 1000000 : index
  %few = arith.constant 1000 : index
  %frame = kernel.frame
  kernel.fused [5000] {
    %id = kernel.load %ids[0] [1] : memref<?xi64>
    %from = kernel.guard %id below %many in %frame, "{} {}" : i64
    %to = kernel.guard %id below %few in %frame, "{} {}" : i64
    %x = kernel.gather %large[0] [0] at %from : memref<?xf32>
    kernel.scatter add %x over [0], %small[0] [0] at %to of %few : f32, memref<?xf32>
  }
  return
}

func.func private @pwrt_matmul()

// Eight rows on, and only where the rows have gaps between them.
// CHECK-LABEL: @after_a_product
// CHECK-NOT: memref.prefetch %arg0
// CHECK: arith.constant 2048
// CHECK: memref.prefetch %arg1
// CHECK-NOT: memref.prefetch %arg0
func.func @after_a_product(%product: memref<?xf32>, %out: memref<?xf32>) {
  call @pwrt_matmul() {kernel.product} : () -> ()
  kernel.fused [132, 128] {
    %x = kernel.load %product[0] [128, 1] : memref<?xf32>
    kernel.store %x, %out[0] [256, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @without_a_product
// CHECK-NOT: memref.prefetch
func.func @without_a_product(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [132, 128] {
    %x = kernel.load %in[0] [128, 1] : memref<?xf32>
    kernel.store %x, %out[0] [256, 1] : memref<?xf32>
  }
  return
}

// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-split-scatters | FileCheck %s

// The fill goes, since the last kernel writes every element. Each has 17 words.
// CHECK-LABEL: @many_terms
// CHECK-NOT: kernel.fused
// CHECK: kernel.fused [1700]
// CHECK: kernel.fused [1000000]
// CHECK: kernel.scatter add {{.*}} {busy = 200 : i64} : i64
// CHECK-NOT: kernel.scatter
// CHECK: kernel.fused [100]
// CHECK-COUNT-16: math.fma
// CHECK: kernel.store %{{.*}}, %arg0
func.func @many_terms(%table: memref<?xf32>, %x: memref<?xf32>, %ids: memref<?xi64>) {
  %zero = arith.constant 0.0 : f32
  %count = arith.constant 100 : index
  kernel.fused [100] { kernel.store %zero, %table[0] [1] : memref<?xf32> }
  kernel.fused [1000000] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %i = kernel.load %ids[0] [1] : memref<?xi64>
    kernel.scatter add %v over [0], %table[0] [0] at %i of %count : f32, memref<?xf32>
  }
  return
}

// A word has room for 2^24 terms, so one more needs a second copy of the words.
// CHECK-LABEL: @too_many_terms
// CHECK: kernel.fused [3600]
// CHECK: kernel.fused [16777217]
// CHECK: arith.shrui %{{.*}}, %c24_i64
// CHECK: kernel.fused [2, 100]
// CHECK: kernel.reduce add {{.*}} over [0] per [1] : f64
func.func @too_many_terms(%table: memref<?xf32>, %x: memref<?xf32>, %ids: memref<?xi64>) {
  %count = arith.constant 100 : index
  kernel.fused [16777217] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %i = kernel.load %ids[0] [1] : memref<?xi64>
    kernel.scatter add %v over [0], %table[0] [0] at %i of %count : f32, memref<?xf32>
  }
  return
}

// Both tables share one sort, and no term is stored.
// CHECK-LABEL: @wide_rows
// CHECK: kernel.fused [80000]
// CHECK: kernel.sort {{.*}} count %c80000{{[_0-9]*}} bits %c17
// CHECK-NOT: kernel.sort
// CHECK: kernel.fused [10000, 256]
// CHECK-COUNT-8: kernel.gather %arg2
// CHECK-COUNT-8: kernel.scatter add {{.*}} {exclusive}
// CHECK: kernel.fused [625, 256]
// CHECK: kernel.fused [40, 256]
// CHECK: kernel.fused [3, 256]
// CHECK: kernel.fused [1, 256]
// CHECK-NOT: kernel.sort
// CHECK: kernel.fused [10000, 256]
// CHECK-NOT: kernel.sort
// CHECK: return
func.func @wide_rows(%first: memref<?xf32>, %second: memref<?xf32>, %x: memref<?xf32>, %ids: memref<?xi64>) {
  %count = arith.constant 25600000 : index
  %width = arith.constant 256 : i64
  kernel.fused [80000, 256] {
    %v = kernel.load %x[0] [256, 1] : memref<?xf32>
    %i = kernel.load %ids[0] [1, 0] : memref<?xi64>
    %at = arith.muli %i, %width : i64
    kernel.scatter add %v over [0], %first[0] [0, 1] at %at of %count : f32, memref<?xf32>
    kernel.scatter add %v over [0], %second[0] [0, 1] at %at of %count : f32, memref<?xf32>
  }
  return
}

// The host chooses between one pass and two.
// CHECK-LABEL: @unknown_sizes
// CHECK: scf.if
// CHECK: many terms for each place
// CHECK: few terms for each place
// CHECK: kernel.scatter max {{.*}} : i32
// CHECK-COUNT-2: kernel.scatter add {{.*}} : i64
func.func @unknown_sizes(%table: memref<?xf32>, %x: memref<?xf32>, %ids: memref<?xi64>, %n: index, %count: index) {
  kernel.fused [%n] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %i = kernel.load %ids[0] [1] : memref<?xi64>
    kernel.scatter add %v over [0], %table[0] [0] at %i of %count : f32, memref<?xf32>
  }
  return
}

// No kernel passes over the table, or over a winner for each of its rows.
// CHECK-LABEL: @set
// CHECK-NOT: kernel.store
// CHECK: kernel.fused [64]
// CHECK: kernel.scatter min
// CHECK: kernel.fused [64]
// CHECK: kernel.scatter max
// CHECK: kernel.fused [64, 256]
// CHECK: kernel.scatter set {{.*}} {exclusive}
// CHECK-NOT: kernel.fused
func.func @set(%table: memref<?xf32>, %x: memref<?xf32>, %ids: memref<?xi64>) {
  %count = arith.constant 25600000 : index
  %width = arith.constant 256 : i64
  kernel.fused [64, 256] {
    %v = kernel.load %x[0] [256, 1] : memref<?xf32>
    %i = kernel.load %ids[0] [1, 0] : memref<?xi64>
    %at = arith.muli %i, %width : i64
    kernel.scatter set %v over [0], %table[0] [0, 1] at %at of %count : f32, memref<?xf32>
  }
  return
}

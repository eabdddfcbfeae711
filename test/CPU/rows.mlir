// The passes on rows, on what pw-cpu-tile gives them.
//
// RUN: pw-opt %s --pw-cpu-tile --pw-cpu-stage-rows | FileCheck %s --check-prefix STAGE
// RUN: pw-opt %s --pw-cpu-unroll-short-axes | FileCheck %s --check-prefix UNROLL
// RUN: pw-opt %s --pw-cpu-tile --pw-cpu-jam-rows | FileCheck %s --check-prefix JAM
// RUN: not pw-opt %s --pw-cpu-vectorize 2>&1 | FileCheck %s --check-prefix EARLY
// EARLY: error: 'kernel.fused' op needs --pw-cpu-tile and --pw-cpu-stage-rows first

// The exponential is kept between the sweeps, and the load is repeated.
// STAGE-LABEL: @softmax
// STAGE: %[[ROW:.*]] = memref.alloc(%c64
// STAGE: %[[SUM:.*]] = kernel.sweep [1] (add)
// STAGE: %[[EXP:.*]] = kernel.math exp
// STAGE-NEXT: kernel.store %[[EXP]], %[[ROW]][0] [0, 1]
// STAGE: kernel.sweep [1] ()
// STAGE-NEXT: kernel.load %arg0
// STAGE-NEXT: kernel.load %[[ROW]]
// STAGE-NEXT: arith.divf %{{.*}}, %[[SUM]]
// JAM-LABEL: @softmax
// JAM: kernel.fused [8, 64]
// JAM-COUNT-4: kernel.reduce
func.func @softmax(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [32, 64] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %e = kernel.math exp(%x) : (f32) -> f32
    %sum = kernel.reduce add %e over [1] per [0] : f32
    %y = arith.divf %e, %sum : f32
    %z = arith.addf %y, %x : f32
    kernel.store %z, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// UNROLL-LABEL: @grey
// UNROLL: kernel.fused [1000]
// UNROLL-NEXT: kernel.load %arg0[0] [3]
// UNROLL-NEXT: kernel.load %arg0[1] [3]
// UNROLL-NEXT: kernel.load %arg0[2] [3]
// UNROLL-NOT: kernel.reduce
// UNROLL: kernel.store %{{.*}}, %arg1[0] [1]
func.func @grey(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [1000, 3] {
    %x = kernel.load %in[0] [3, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    kernel.store %sum, %out[0] [1, 0] : memref<?xf32>
  }
  return
}

// JAM-LABEL: @transpose
// JAM: kernel.fused [4, 64]
// JAM-NEXT: kernel.load %arg0[0] [16, 64]
// JAM-NEXT: kernel.load %arg0[1] [16, 64]
func.func @transpose(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [64, 64] {
    %x = kernel.load %in[0] [1, 64] : memref<?xf32>
    kernel.store %x, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// Nothing runs along this row, so the store must run once, whatever the row's length.
// STAGE-LABEL: @idle_row
// STAGE: kernel.fused [8]
// STAGE-NEXT: kernel.load %arg0[0] [1]
// STAGE-NEXT: kernel.store {{.*}} %arg1[0] [1]
func.func @idle_row(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [8, 0] {
    %x = kernel.load %in[0] [1, 0] : memref<?xf32>
    kernel.store %x, %out[0] [1, 0] : memref<?xf32>
  }
  return
}

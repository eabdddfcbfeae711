// RUN: pw-opt %s --pw-gpu-split-scatters | FileCheck %s --check-prefixes=CHECK,SPLIT
// RUN: pw-opt %s --pw-gpu-lower-guards | FileCheck %s --check-prefixes=CHECK,GUARD
// RUN: not pw-opt %s --pw-gpu-distribute 2>&1 | FileCheck %s --check-prefix=EARLY
// RUN: pw-opt %s --pw-gpu-split-scatters --pw-gpu-lower-guards --pw-describe-target=name=h100 \
// RUN:   --pw-gpu-schedule --pw-gpu-distribute | FileCheck %s --check-prefixes=CHECK,MAP

// EARLY: needs --pw-gpu-split-scatters and --pw-gpu-lower-guards first

// CHECK-LABEL: @sum
// SPLIT-NOT: kernel.scatter {{.*}} : f32
// GUARD: kernel.fused [2]
// GUARD-COUNT-2: kernel.scatter max {{.*}} : i64
// GUARD: call @pwrt_is_captured
// GUARD: llvm.intr.trap
// GUARD: call @pwrt_fetch
// GUARD: call @pwrt_bad_index
// MAP: memref.atomic_rmw maxs
// MAP: kernel.atomic add
func.func @sum(%table: memref<?xf32>, %x: memref<?xf32>, %ids: memref<?xi64>, %size: index) {
  %frame = kernel.frame
  kernel.fused [1000] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %i = kernel.load %ids[0] [1] : memref<?xi64>
    %j = kernel.guard %i below %size in %frame, "index {} of {}" : i64
    kernel.scatter add %v over [0], %table[0] [0] at %j of %size : f32, memref<?xf32>
  }
  return
}

// No two points meet, so each updates its own element.
// CHECK-LABEL: @apart
// SPLIT: kernel.scatter add {{.*}} : f32
// MAP-NOT: atomic
// MAP: arith.addf
func.func @apart(%table: memref<?xf32>, %x: memref<?xf32>, %ids: memref<?xi64>, %size: index) {
  kernel.fused [1000] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %i = kernel.load %ids[0] [1] : memref<?xi64>
    kernel.scatter add %v over [], %table[0] [8] at %i of %size : f32, memref<?xf32>
  }
  return
}

// CHECK-LABEL: @running
// MAP: arith.extf
// MAP: kernel.all_reduce scan (add, add)
func.func @running(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [1000] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %sum = kernel.running add %v along 0 : f32
    kernel.store %sum, %y[0] [1] : memref<?xf32>
  }
  return
}

// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-schedule --pw-gpu-split-reductions --pw-gpu-join-kernels -o %t
// RUN: FileCheck %s < %t
// RUN: pw-opt %t --pw-gpu-insert-barriers --pw-gpu-distribute --pw-gpu-append-tails | FileCheck %s --check-prefix=LAST
// RUN: not pw-opt %t --pw-gpu-append-tails 2>&1 | grep 'error: .*must be one chunk, right behind a launch'

// The merge and the division run in the last block.
// CHECK-LABEL: @mean
// CHECK: kernel.fused [131072]
// CHECK: kernel.parallel {{.*}}kernel.max_threads = 256 {{.*}}kernel.tail
// CHECK: kernel.fused [128]
// CHECK: kernel.fused []
// LAST-LABEL: @mean
// LAST: call @pwrt_counters
// LAST: gpu.launch
// LAST: gpu.barrier
// LAST: kernel.fence
// LAST: memref.atomic_rmw addi
// LAST: scf.if
// LAST-NEXT: kernel.fence
// LAST: gpu.barrier
// LAST: scf.if
// LAST: kernel.all_reduce
// LAST: gpu.barrier
// LAST: arith.divf
// LAST: gpu.terminator
// LAST-NOT: kernel.parallel
func.func @mean(%x: memref<?xf32>, %sum: memref<?xf32>, %y: memref<?xf32>, %counts: memref<?xf32>) {
  kernel.fused [131072] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %total = kernel.reduce add %v over [0] per [] : f32
    kernel.store %total, %sum[0] [0] : memref<?xf32>
  }
  kernel.fused [] {
    %v = kernel.load %sum[0] [] : memref<?xf32>
    %count = kernel.load %counts[0] [] : memref<?xf32>
    %mean = arith.divf %v, %count : f32
    kernel.store %mean, %y[0] [] : memref<?xf32>
  }
  return
}

// A stream of short blocks takes no tail, so the small kernels share a block of their own.
// CHECK-LABEL: @many_blocks
// CHECK: kernel.fused [100000000]
// CHECK: kernel.parallel
// CHECK-NOT: kernel.tail
// CHECK-COUNT-2: kernel.fused [8]
// LAST-LABEL: @many_blocks
// LAST-NOT: kernel.fence
func.func @many_blocks(%x: memref<?xf32>, %y: memref<?xf32>, %z: memref<?xf32>) {
  kernel.fused [100000000] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    kernel.store %v, %y[0] [1] : memref<?xf32>
  }
  kernel.fused [8] {
    %v = kernel.load %y[0] [1] : memref<?xf32>
    kernel.store %v, %z[0] [1] : memref<?xf32>
  }
  kernel.fused [8] {
    %v = kernel.load %z[7] [-1] : memref<?xf32>
    kernel.store %v, %x[0] [1] : memref<?xf32>
  }
  return
}

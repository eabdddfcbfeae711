// RUN: pw-opt %s --pw-cpu-stage-rows | FileCheck %s

// The doubled row could be stored in the first sweep, but the second reads the argument again.
// CHECK-LABEL: @in_place
// CHECK: kernel.sweep [1] (add)
// CHECK-NOT: kernel.store
// CHECK: kernel.sweep [1] ()
// CHECK: kernel.store %{{.*}}, %arg0
func.func @in_place(%io: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    kernel.fused [8, 256] {
      %x = kernel.load %io[0] [256, 1] : memref<?xf32>
      %twice = arith.addf %x, %x : f32
      %sum = kernel.reduce add %x over [1] per [0] : f32
      %y = arith.divf %x, %sum : f32
      kernel.store %twice, %io[0] [256, 1] : memref<?xf32>
      kernel.store %y, %out[0] [256, 1] : memref<?xf32>
    }
  }
  return
}

// Across the lanes, what is kept has a column for each of the tile's.
// CHECK-LABEL: @across_the_lanes
// CHECK: memref.alloc(%c512
// CHECK: kernel.store %{{.*}}[0] [128, 1]
func.func @across_the_lanes(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    kernel.fused [4, 128] attributes {kernel.schedule = #kernel.schedule<tile = [0, 128]>} {
      %x = kernel.load %in[0] [%n, 1] : memref<?xf32>
      %e = kernel.math exp(%x) : (f32) -> f32
      %sum = kernel.reduce add %e over [0] per [1] : f32
      %y = arith.divf %e, %sum : f32
      kernel.store %y, %out[0] [%n, 1] : memref<?xf32>
    }
  }
  return
}

// CHECK-LABEL: @no_row
// CHECK-NOT: kernel.sweep
func.func @no_row(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    kernel.fused [8, 256] {
      %x = kernel.load %in[0] [256, 1] : memref<?xf32>
      kernel.store %x, %out[0] [256, 1] : memref<?xf32>
    }
  }
  return
}

// The exponential is costly, so it is kept in a buffer of the thread's own. The load is cheap, so it is repeated.
// CHECK-LABEL: @softmax
// CHECK: kernel.parallel
// CHECK: %[[ROW:.*]] = memref.alloc(%c64
// CHECK: %[[SUM:.*]] = kernel.sweep [1] (add)
// CHECK: %[[EXP:.*]] = kernel.math exp
// CHECK-NEXT: kernel.store %[[EXP]], %[[ROW]][0] [0, 1]
// CHECK: kernel.sweep [1] ()
// CHECK-NEXT: kernel.load %arg0
// CHECK-NEXT: kernel.load %[[ROW]]
// CHECK-NEXT: arith.divf %{{.*}}, %[[SUM]]
func.func @softmax(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    kernel.fused [32, 64] {
      %x = kernel.load %in[0] [64, 1] : memref<?xf32>
      %e = kernel.math exp(%x) : (f32) -> f32
      %sum = kernel.reduce add %e over [1] per [0] : f32
      %y = arith.divf %e, %sum : f32
      %z = arith.addf %y, %x : f32
      kernel.store %z, %out[0] [64, 1] : memref<?xf32>
    }
  }
  return
}

// RUN: pw-opt %s --pw-cpu-tile --pw-cpu-stage-rows | FileCheck %s

// The doubled row could be stored in the first sweep, but the second reads the argument again.
// CHECK-LABEL: @in_place
// CHECK: kernel.sweep [1] (add)
// CHECK-NOT: kernel.store
// CHECK: kernel.sweep [1] ()
// CHECK: kernel.store %{{.*}}, %arg0
func.func @in_place(%io: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [8, 256] {
    %x = kernel.load %io[0] [256, 1] : memref<?xf32>
    %twice = arith.addf %x, %x : f32
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %twice, %io[0] [256, 1] : memref<?xf32>
    kernel.store %y, %out[0] [256, 1] : memref<?xf32>
  }
  return
}

// Across the lanes, what is kept has a column for each of the tile's.
// CHECK-LABEL: @across_the_lanes
// CHECK: memref.alloc(%c512
// CHECK: kernel.store %{{.*}}[0] [128, 1]
func.func @across_the_lanes(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [4, %n] attributes {kernel.schedule = #kernel.schedule<tile = [0, 128]>} {
    %x = kernel.load %in[0] [%n, 1] : memref<?xf32>
    %e = kernel.math exp(%x) : (f32) -> f32
    %sum = kernel.reduce add %e over [0] per [1] : f32
    %y = arith.divf %e, %sum : f32
    kernel.store %y, %out[0] [%n, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @no_row
// CHECK-NOT: kernel.sweep
func.func @no_row(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [8, 256] {
    %x = kernel.load %in[0] [256, 1] : memref<?xf32>
    kernel.store %x, %out[0] [256, 1] : memref<?xf32>
  }
  return
}

// Nothing runs along this row, so the store must run once, whatever the row's length.
// CHECK-LABEL: @idle_row
// CHECK: kernel.fused [8]
// CHECK-NEXT: kernel.load %arg0[0] [1]
// CHECK-NEXT: kernel.store {{.*}} %arg1[0] [1]
func.func @idle_row(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [8, 0] {
    %x = kernel.load %in[0] [1, 0] : memref<?xf32>
    kernel.store %x, %out[0] [1, 0] : memref<?xf32>
  }
  return
}

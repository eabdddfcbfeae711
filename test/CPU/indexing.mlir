// RUN: pw-opt %s --pw-cpu-tile | FileCheck %s --check-prefix TILE
// RUN: pw-opt %s --pw-describe-target=name=haswell --pw-cpu-stage-rows --pw-cpu-vectorize | FileCheck %s

// The first chunk uses the table itself, and the others copies.
// TILE-LABEL: @few_places
// TILE: %[[COPIES:.*]] = memref.alloc(%c15360
// TILE: kernel.parallel %c16
// TILE: %[[OWN:.*]] = arith.select %{{.*}}, %arg1, %[[COPIES]]
// TILE: kernel.scatter add {{.*}}, %[[OWN]]
// TILE: kernel.fused [15, 1024]
// Two runs are summed in registers; any other offsets go one by one.
// CHECK-LABEL: @few_places
// CHECK: vector.reduction <and>
// CHECK-NEXT: scf.if
// CHECK-COUNT-2: memref.store %{{.*}}, %arg1
// CHECK: } else {
// CHECK: scf.for %{{.*}} to %c16
func.func @few_places(%ids: memref<?xi64>, %table: memref<?xf32>, %v: f32) {
  %count = arith.constant 1024 : index
  kernel.fused [1000000] {
    %at = kernel.load %ids[0] [1] : memref<?xi64>
    kernel.scatter add %v over [0], %table[0] [0] at %at of %count : f32, memref<?xf32>
  }
  return
}

// TILE-LABEL: @in_order
// TILE-NOT: memref.alloc
// TILE: kernel.parallel %c1{{(_[0-9]+)?}} work
// CHECK-LABEL: @in_order
// CHECK-NOT: vector.reduction
func.func @in_order(%ids: memref<?xi64>, %table: memref<?xf32>, %v: f32) {
  %count = arith.constant 1024 : index
  kernel.fused [1000000] {
    %at = kernel.load %ids[0] [1] : memref<?xi64>
    kernel.scatter set %v over [0], %table[0] [0] at %at of %count : f32, memref<?xf32>
  }
  return
}

// Chunks of other columns cannot meet.
// TILE-LABEL: @wide_rows
// TILE-NOT: memref.alloc
// TILE: kernel.fused [100, 192]
// CHECK-LABEL: @wide_rows
// CHECK-NOT: memref.alloca
// CHECK: vector.store %{{.*}}, %arg1
func.func @wide_rows(%ids: memref<?xi64>, %table: memref<?xf32>, %v: f32) {
  %count = arith.constant 1024 : index
  kernel.fused [100, 576] attributes {kernel.schedule = #kernel.schedule<tile = [0, 192]>} {
    %at = kernel.load %ids[0] [1, 0] : memref<?xi64>
    kernel.scatter add %v over [0], %table[0] [0, 1] at %at of %count : f32, memref<?xf32>
  }
  return
}

// Three neighbours take one load for each lane, which leaves out the fourth.
// CHECK-LABEL: @points
// CHECK-COUNT-8: vector.maskedload %arg1{{.*}} into vector<4xf32>
// CHECK-NOT: load %arg1
// CHECK: vector.store %{{.*}}, %arg2
func.func @points(%ids: memref<?xi64>, %table: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [8] {
    %at = kernel.load %ids[0] [1] : memref<?xi64>
    %x = kernel.gather %table[0] [0] at %at : memref<?xf32>
    %y = kernel.gather %table[1] [0] at %at : memref<?xf32>
    %z = kernel.gather %table[2] [0] at %at : memref<?xf32>
    %xy = arith.mulf %x, %y : f32
    %xyz = arith.mulf %xy, %z : f32
    kernel.store %xyz, %out[0] [1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @running
// CHECK: memref.alloca() {{.*}} : memref<8xf64>
// CHECK-COUNT-3: vector.shuffle
// CHECK: arith.truncf
func.func @running(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [8] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    %y = kernel.running add %x along 0 : f32
    kernel.store %y, %out[0] [1] : memref<?xf32>
  }
  return
}

// RUN: pw-opt %s --pw-cpu-schedule | pw-opt | FileCheck %s
// RUN: pw-opt %s --pw-cpu-schedule --pw-cpu-tile --pw-cpu-jam-rows --pw-cpu-stage-rows --pw-cpu-vectorize \
// RUN:   | FileCheck %s --check-prefix RUNS
// RUN: pw-opt %s --pw-cpu-unroll-short-axes --pw-simplify-axes | FileCheck %s --check-prefix AXES

// CHECK-LABEL: @rows
// CHECK: #kernel.schedule<row = [1], tile = [256, 0], jam = [4, 1], lanes = 16>
func.func @rows(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [4096, 64] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @unknown_rows
// CHECK: kernel.fused [%arg2, 64] tile(%{{[0-9]+}}) {{.*}}row = [1], tile = [?, 0]
func.func @unknown_rows(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [%n, 64] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// A long sum down the columns is cut, and a short one is a row.
// CHECK-LABEL: @columns
// CHECK: #kernel.schedule<row = [], tile = [64, 1024], jam = [1, 1], lanes = 16>
func.func @columns(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [4096, 1024] {
    %x = kernel.load %in[0] [1024, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [0] per [1] : f32
    kernel.store %sum, %out[0] [0, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @short_columns
// CHECK: #kernel.schedule<row = [0], tile = [0, 1024]
func.func @short_columns(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [8, 1024] {
    %x = kernel.load %in[0] [1024, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [0] per [1] : f32
    kernel.store %sum, %out[0] [0, 1] : memref<?xf32>
  }
  return
}

// What is given is kept, and carried out.
// CHECK-LABEL: @by_hand
// CHECK: #kernel.schedule<row = [1], tile = [1024, 0], jam = [2, 1], lanes = 4, vectors = 2>
// RUNS-LABEL: @by_hand
// RUNS: kernel.parallel %c4 work
// RUNS: scf.for {{.*}} to %c512
// RUNS: scf.for {{.*}} step %c8 iter_args
// RUNS-COUNT-4: vector.load %arg0{{.*}} vector<4xf32>
// RUNS-NOT: vector.load
// RUNS: scf.yield
func.func @by_hand(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [4096, 64] attributes {kernel.schedule = #kernel.schedule<tile = [1024, 0], jam = [2, 1], lanes = 4, vectors = 2>} {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// No tile may cost accuracy: these sums are too deep for f32.
// RUNS-LABEL: @deep_by_hand
// RUNS: memref.alloc{{.*}} : memref<?xf64>
// RUNS: kernel.parallel %c2 work
func.func @deep_by_hand(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [4096, 1024] attributes {kernel.schedule = #kernel.schedule<tile = [2048, 0]>} {
    %x = kernel.load %in[0] [1024, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [0] per [1] : f32
    kernel.store %sum, %out[0] [0, 1] : memref<?xf32>
  }
  return
}

// AXES-LABEL: @keeps_its_axes
// AXES: kernel.fused [1000, 2]
func.func @keeps_its_axes(%in: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [1000, 2] attributes {kernel.schedule = #kernel.schedule<tile = [10, 0]>} {
    %x = kernel.load %in[0] [2, 1] : memref<?xf32>
    kernel.store %x, %out[0] [2, 1] : memref<?xf32>
  }
  return
}

// A sum that lacks an axis takes each term once, not once for each point of that axis.
// CHECK-LABEL: @lacks_an_axis
// CHECK: #kernel.schedule<row = [1]
// RUNS-LABEL: @lacks_an_axis
// RUNS: scf.for
// RUNS: scf.for
// RUNS: vector.store
// RUNS: }
// RUNS: memref.store %{{.*}} : memref<?xf64>
func.func @lacks_an_axis(%in: memref<?xf32>, %total: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [100, 256] {
    %x = kernel.load %in[0] [1, 0] : memref<?xf32>
    %sum = kernel.reduce add %x over [0] per [] : f32
    kernel.store %sum, %total[0] [0, 0] : memref<?xf32>
    kernel.store %x, %out[0] [256, 1] : memref<?xf32>
  }
  return
}

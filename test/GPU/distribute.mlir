// RUN: pw-opt %s --pw-gpu-distribute | pw-opt | FileCheck %s

// The bias is read once, before the loop. A vector has a scalar path for odd addresses.
// CHECK-LABEL: @bias
// CHECK-SAME: (%[[X:[^:]*]]: {{[^,]*}}, %[[BIAS:[^:]*]]:
// CHECK: gpu.launch blocks({{.*}}) in (%{{.*}} = %c16384, {{.*}} threads({{.*}}) in (%{{.*}} = %c32, %{{.*}} = %c8,
// CHECK: vector.load %[[BIAS]]{{.*}} {alignment = 16 : i64} : memref<?xf32>, vector<4xf32>
// CHECK: } else {
// CHECK: memref.load %[[BIAS]]
// CHECK: scf.for
// CHECK-NOT: load %[[BIAS]]
// CHECK: vector.load %[[X]]
// CHECK: gpu.terminator
// CHECK-NEXT: kernel.max_threads = 256 {{.*}}kernel.narrow
func.func @bias(%x: memref<?xf32>, %bias: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [65536, 1024] attributes {kernel.schedule = #kernel.schedule<layout = [
      <axes = [0], blocks = 2048, iterations = 4, threads = 8>, <axes = [1], blocks = 8, threads = 32, lanes = 4>]>} {
    %v = kernel.load %x[0] [1024, 1] : memref<?xf32>
    %b = kernel.load %bias[0] [0, 1] : memref<?xf32>
    %sum = arith.addf %v, %b : f32
    kernel.store %sum, %y[0] [1024, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @held_row
// CHECK-COUNT-2: vector.load
// CHECK: %[[SUM:.*]] = kernel.all_reduce (add) %{{.*}} threads %c128{{.*}} stride %c1{{.*}} : f32 -> f32
// CHECK-NOT: load
// CHECK-COUNT-8: arith.divf %{{.*}}, %[[SUM]]
func.func @held_row(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [64, 1024] attributes {kernel.schedule = #kernel.schedule<layout = [
      <axes = [0], blocks = 32, threads = 2>, <axes = [1], blocks = 1, vectors = 2, threads = 128, lanes = 4>]>} {
    %v = kernel.load %x[0] [1024, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [1] per [0] : f32
    %share = arith.divf %v, %sum : f32
    kernel.store %share, %y[0] [1024, 1] : memref<?xf32>
  }
  return
}

// Each stage reads the row in a loop, and the sum is taken in f64.
// CHECK-LABEL: @streamed_row
// CHECK: scf.for
// CHECK: memref.load
// CHECK: arith.addf {{.*}} : f64
// CHECK: kernel.all_reduce
// CHECK: scf.for
// CHECK: memref.load
// CHECK: gpu.terminator
// CHECK-NOT: kernel.narrow
func.func @streamed_row(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [3200000000] attributes {kernel.schedule = #kernel.schedule<held = false, layout = [
      <axes = [0], blocks = 1, iterations = 100000000, threads = 32>]>} {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %sum = kernel.reduce add %v over [0] per [] : f32
    %share = arith.divf %v, %sum : f32
    kernel.store %share, %y[0] [1] : memref<?xf32>
  }
  return
}

// The loop's block takes the layout's blocks in turn.
// CHECK-LABEL: @in_block
// CHECK-NOT: gpu.launch
// CHECK: scf.for %{{.*}} = %c0 to %c3 step
// CHECK-NEXT: gpu.thread_id x
// CHECK: memref.store
func.func @in_block(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>, kernel.looping, kernel.max_threads = 64} {
  ^bb0(%chunk: index, %worker: index):
    kernel.fused [150] attributes {kernel.schedule = #kernel.schedule<layout = [<axes = [0], blocks = 3, threads = 64>]>} {
      %v = kernel.load %x[0] [1] : memref<?xf32>
      kernel.store %v, %y[%chunk] [%n] : memref<?xf32>
    }
  }
  return
}

// The row is copied once, and each stage reads it from shared memory.
// CHECK-LABEL: @shared_row
// CHECK: %[[ROW:.*]] = memref.alloca() {{.*}}memref<16384xf32, #gpu.address_space<workgroup>>
// CHECK: kernel.copy_async 16 %arg0[%{{.*}}], %[[ROW]]
// CHECK: kernel.commit_copies
// CHECK: kernel.await_copies 0
// CHECK-NOT: load %arg0
// CHECK: vector.load %[[ROW]]
// CHECK: kernel.all_reduce
// CHECK-NOT: load %arg0
// CHECK: vector.load %[[ROW]]
// CHECK: kernel.min_blocks = 2
func.func @shared_row(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [64, 16384] attributes {kernel.schedule = #kernel.schedule<held = false, shared = 16384, resident = 2, layout = [
      <axes = [0], blocks = 64>, <axes = [1], blocks = 1, iterations = 8, threads = 512, lanes = 4>]>} {
    %v = kernel.load %x[0] [16384, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [1] per [0] : f32
    %share = arith.divf %v, %sum : f32
    kernel.store %share, %y[0] [16384, 1] : memref<?xf32>
  }
  return
}

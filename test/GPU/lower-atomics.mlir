// RUN: pw-opt %s --split-input-file --verify-diagnostics --pw-describe-target=name=h100 --pw-gpu-lower-atomics \
// RUN:   | FileCheck %s

// Each lane has a copy of a tiny table, so no slot has a tag. Fewer blocks loop over the given ones.
// CHECK-LABEL: @tiny
// CHECK: gpu.launch blocks({{.*}} = %c527
// CHECK: %[[CACHE:.*]] = memref.alloca() : memref<256xi32, #gpu.address_space<workgroup>>
// CHECK: gpu.barrier
// CHECK: scf.for
// CHECK-NOT: kernel.peek
// CHECK: memref.atomic_rmw addi %{{.*}}, %[[CACHE]]
// CHECK: gpu.barrier
// CHECK: memref.atomic_rmw addi %{{.*}}, %arg0
func.func @tiny(%table: memref<?xi32>, %x: i32, %i: index) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c256 = arith.constant 256 : index
  %blocks = arith.constant 10000 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    kernel.atomic add %table[%i], %x of %c8 busy 8 stride 1 : memref<?xi32>, i32
    gpu.terminator
  }
  return
}

// Runs merge in the warp. A hit adds two halves in shared memory, and a miss goes to the table.
// CHECK-LABEL: @large
// CHECK: nvvm.vote.sync
// CHECK: gpu.shuffle down
// CHECK: kernel.peek
// CHECK: kernel.swap_if
// CHECK-COUNT-2: memref.atomic_rmw addi {{.*}} -> i32
// CHECK: memref.atomic_rmw addi %{{.*}}, %arg0
func.func @large(%table: memref<?xi64>, %x: i64, %i: index, %n: index) {
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    kernel.atomic add %table[%i], %x of %n busy 0 stride 1 : memref<?xi64>, i64
    gpu.terminator
  }
  return
}

// -----

func.func @host(%table: memref<?xi64>, %x: i64, %i: index) {
  // expected-error @+1 {{must be run by a block of threads}}
  kernel.atomic add %table[%i], %x of %i busy 0 stride 1 : memref<?xi64>, i64
  return
}

// -----

func.func @product(%table: memref<?xi64>, %x: i64, %i: index) {
  // expected-error @+1 {{the combiner is add, max or min}}
  kernel.atomic mul %table[%i], %x of %i busy 0 stride 1 : memref<?xi64>, i64
  return
}

// -----

func.func @narrow(%table: memref<?xi64>, %x: i32, %i: index) {
  // expected-error @+1 {{they are elements of the buffer}}
  kernel.atomic add %table[%i], %x of %i busy 0 stride 1 : memref<?xi64>, i32
  return
}

// RUN: pw-opt %s --split-input-file --verify-diagnostics --pw-gpu-lower-sorts | FileCheck %s

// Two passes of 9 bits. Each of 367 blocks takes two tiles of 4,096 keys.
// CHECK-LABEL: @many
// CHECK: scf.for %{{.*}} = %c0{{[_0-9]*}} to %c2{{[_0-9]*}} step
// CHECK: gpu.launch blocks({{.*}} = %c367{{.*}} threads({{.*}} = %c512
// CHECK: memref.atomic_rmw addi
// CHECK: gpu.launch blocks({{.*}} = %c512
// CHECK: kernel.all_reduce scan
// CHECK: gpu.launch blocks({{.*}} = %c367
// CHECK-COUNT-72: nvvm.vote.sync
// CHECK-NOT: nvvm.vote.sync
// CHECK: return
func.func @many(%keys: memref<?xi32>, %sorted: memref<?xi32>, %order: memref<?xi32>) {
  %count = arith.constant 3000000 : index
  %bits = arith.constant 18 : index
  kernel.sort %keys into %sorted, %order count %count bits %bits : memref<?xi32>
  return
}

// One tile needs no counts from other blocks.
// CHECK-LABEL: @few
// CHECK: gpu.launch {{.*}} threads({{.*}} = %c256
// CHECK-NOT: gpu.launch
func.func @few(%keys: memref<?xi32>, %sorted: memref<?xi32>, %order: memref<?xi32>) {
  %count = arith.constant 2000 : index
  %bits = arith.constant 16 : index
  kernel.sort %keys into %sorted, %order count %count bits %bits : memref<?xi32>
  return
}

// -----

func.func @nested(%keys: memref<?xi32>, %n: index, %maybe: i1) {
  scf.if %maybe {
    // expected-error @+1 {{must be in the function itself, or in a host's loop}}
    kernel.sort %keys into %keys, %keys count %n bits %n : memref<?xi32>
  }
  return
}

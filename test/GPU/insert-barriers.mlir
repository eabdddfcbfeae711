// RUN: pw-opt %s --pw-gpu-insert-barriers | FileCheck %s --implicit-check-not gpu.barrier

// No kernel may change the flag while a thread has yet to read it.
// CHECK-LABEL: @block
// CHECK: kernel.fused [1]
// CHECK: gpu.barrier
// CHECK: kernel.loop
// CHECK: gpu.barrier
// CHECK: kernel.fused [2]
// CHECK: gpu.barrier
// CHECK: kernel.fused [3]
// CHECK: gpu.barrier
// CHECK: kernel.next
// CHECK: gpu.barrier
// CHECK: %[[THREAD:.*]] = gpu.thread_id x
// CHECK: %[[FIRST:.*]] = arith.cmpi eq, %[[THREAD]], %c0
// CHECK: scf.if %[[FIRST]]
// CHECK-NEXT: memref.store
func.func @block(%flag: memref<?xi8>, %count: memref<?xindex>, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%chunk: index, %worker: index):
    kernel.fused [1] {}
    %taken = kernel.loop %n while %flag : memref<?xi8> {
    ^bb0(%step: index):
      kernel.fused [2] {}
      kernel.fused [3] {}
      kernel.next
    }
    memref.store %taken, %count[%chunk] : memref<?xindex>
  }
  return
}

// CHECK-LABEL: @thread
func.func @thread(%n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<thread>} {
  ^bb0(%chunk: index, %worker: index):
    kernel.fused [2] {}
    kernel.fused [3] {}
  }
  return
}

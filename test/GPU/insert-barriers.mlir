// RUN: pw-opt %s --pw-gpu-insert-barriers | FileCheck %s --implicit-check-not gpu.barrier

!b = memref<?xf32>

// No kernel may change the flag while a thread has yet to read it.
// CHECK-LABEL: @flag
// CHECK: kernel.fused []
// CHECK: gpu.barrier
// CHECK: kernel.loop
// CHECK: gpu.barrier
// CHECK: kernel.fused []
// CHECK: gpu.barrier
// CHECK: kernel.next
// CHECK: %[[THREAD:.*]] = gpu.thread_id x
// CHECK: %[[FIRST:.*]] = arith.cmpi eq, %[[THREAD]], %c0
// CHECK: scf.if %[[FIRST]]
// CHECK-NEXT: memref.store
func.func @flag(%flag: memref<?xi8>, %count: memref<?xindex>, %on: i8, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%chunk: index, %worker: index):
    kernel.fused [] { kernel.store %on, %flag[0] [] : memref<?xi8> }
    %taken = kernel.loop %n while %flag : memref<?xi8> {
    ^bb0(%step: index):
      kernel.fused [] { kernel.store %on, %flag[0] [] : memref<?xi8> }
      kernel.next
    }
    memref.store %taken, %count[%chunk] : memref<?xindex>
  }
  return
}

// Each thread has its own element of the state, and each step a slab of its own.
// CHECK-LABEL: @own
// CHECK: kernel.next
// CHECK: gpu.barrier
// CHECK: kernel.load %arg0[1]
func.func @own(%state: !b, %stack: !b, %out: !b, %n: index) {
  %c32 = arith.constant 32 : index
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%chunk: index, %worker: index):
    %taken = kernel.loop %n {
    ^bb0(%step: index):
      %at = arith.muli %step, %c32 : index
      kernel.fused [32] attributes {kernel.block_layout = [{threads = 32}]} {
        %x = kernel.load %state[0] [1] : !b
        %y = arith.mulf %x, %x : f32
        kernel.store %y, %state[0] [1] : !b
      }
      kernel.fused [16] attributes {kernel.block_layout = [{threads = 8, vectors = 2}]} {
        %x = kernel.load %out[0] [1] : !b
        kernel.store %x, %stack[%at] [1] : !b
      }
      kernel.next
    }
    kernel.fused [16] attributes {kernel.block_layout = [{threads = 16}]} {
      %x = kernel.load %state[1] [1] : !b
      kernel.store %x, %out[0] [1] : !b
    }
  }
  return
}

// A transpose exchanges elements, and the next step overwrites what it reads.
// CHECK-LABEL: @exchange
// CHECK: kernel.loop
// CHECK: gpu.barrier
// CHECK: kernel.fused [8, 4]
// CHECK: gpu.barrier
// CHECK: kernel.fused [4, 8]
func.func @exchange(%a: !b, %b: !b, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%chunk: index, %worker: index):
    %taken = kernel.loop %n {
    ^bb0(%step: index):
      kernel.fused [8, 4] attributes {kernel.block_layout = [{threads = 8, stride = 4}, {threads = 4}]} {
        %x = kernel.load %a[0] [4, 1] : !b
        kernel.store %x, %b[0] [4, 1] : !b
      }
      kernel.fused [4, 8] attributes {kernel.block_layout = [{threads = 4, stride = 8}, {threads = 8}]} {
        %x = kernel.load %b[0] [1, 4] : !b
        kernel.store %x, %a[0] [8, 1] : !b
      }
      kernel.next
    }
  }
  return
}

// The second temporary may get the bytes of the first.
// CHECK-LABEL: @in_turn
// CHECK: kernel.fused [2]
// CHECK: gpu.barrier
// CHECK: kernel.fused [3]
func.func @in_turn(%x: f32, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%chunk: index, %worker: index):
    %first = memref.alloc(%n) : !b
    %second = memref.alloc(%n) : !b
    kernel.fused [2] { kernel.store %x, %first[0] [1] : !b }
    kernel.fused [3] { kernel.store %x, %second[0] [1] : !b }
  }
  return
}

// CHECK-LABEL: @thread
func.func @thread(%a: !b, %x: f32, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<thread>} {
  ^bb0(%chunk: index, %worker: index):
    kernel.fused [2] { kernel.store %x, %a[0] [1] : !b }
    kernel.fused [3] { kernel.store %x, %a[0] [1] : !b }
  }
  return
}

// RUN: pw-opt %s --pw-lower-loops | FileCheck %s --implicit-check-not kernel.loop --implicit-check-not _turn

!b = memref<?xindex>

// A short loop never asks whether to stop.
// CHECK-LABEL: @short
// CHECK: %[[TAKEN:.*]] = scf.while (%[[STEP:.*]] = %c0
// CHECK-NEXT: arith.cmpi slt, %[[STEP]], %c10
// CHECK: ^bb0(%[[NOW:.*]]: index):
// CHECK-NEXT: memref.store %[[NOW]], %arg0[%[[NOW]]]
// CHECK-NEXT: %[[NEXT:.*]] = arith.addi %[[NOW]], %c1
// CHECK-NEXT: scf.yield %[[NEXT]]
// CHECK-NOT: call
// CHECK: return %[[TAKEN]]
func.func @short(%out: !b) -> index {
  %c10 = arith.constant 10 : index
  %taken = kernel.loop %c10 {
  ^bb0(%step: index):
    memref.store %step, %out[%step] : !b
    kernel.next
  }
  return %taken : index
}

// A loop that may be long runs in strips, and asks only between them.
// CHECK-LABEL: @long
// CHECK: scf.while
// CHECK: scf.if
// CHECK-NEXT: call @pwrt_interrupted()
// CHECK: ^bb0(%[[BEGIN:.*]]: index):
// CHECK-NEXT: %[[FULL:.*]] = arith.addi %[[BEGIN]], %c1048576
// CHECK-NEXT: %[[END:.*]] = arith.minsi %[[FULL]], %arg1
// CHECK-NEXT: scf.while (%[[STEP:.*]] = %[[BEGIN]])
// CHECK-NEXT: arith.cmpi slt, %[[STEP]], %[[END]]
// CHECK-NOT: call
// CHECK: return
func.func @long(%out: !b, %n: index) {
  %taken = kernel.loop %n {
  ^bb0(%step: index):
    memref.store %step, %out[%step] : !b
    kernel.next
  }
  return
}

// The flag is read again before each step.
// CHECK-LABEL: @flagged
// CHECK: scf.while
// CHECK-NEXT: %[[BELOW:.*]] = arith.cmpi slt
// CHECK: memref.load %arg0[%c0
// CHECK: %[[GOES_ON:.*]] = arith.andi %[[BELOW]],
// CHECK-NEXT: scf.condition(%[[GOES_ON]])
func.func @flagged(%flag: memref<?xi8>) {
  %c10 = arith.constant 10 : index
  %taken = kernel.loop %c10 while %flag : memref<?xi8> {
  ^bb0(%step: index):
    kernel.next
  }
  return
}

// The chunks of an inner kernel become a loop on the outer one's thread, and its stack slot leaves that loop.
// CHECK-LABEL: @nested
// CHECK: kernel.parallel
// CHECK-NEXT: ^bb0(%{{.*}}: index, %[[THREAD:.*]]: index):
// CHECK-NEXT: memref.alloca()
// CHECK-NOT: kernel.parallel
// CHECK: scf.for %[[CHUNK:.*]] = %c0{{.*}} to %arg1
// CHECK-NEXT: memref.store %[[THREAD]], %arg0[%[[CHUNK]]]
func.func @nested(%out: !b, %n: index) {
  kernel.parallel %n work %n {
  ^bb0(%outer: index, %thread: index):
    kernel.parallel %n work %n {
    ^bb0(%chunk: index, %own: index):
      %slot = memref.alloca() : memref<4xf32>
      memref.store %own, %out[%chunk] : !b
    }
  }
  return
}

// An ordered kernel stays a kernel, and its turns become calls. A kernel inside it takes its thread.
// CHECK-LABEL: @ordered
// CHECK: kernel.parallel
// CHECK: kernel.parallel %arg1 work %arg1 ordered threads %arg2
// CHECK-NEXT: ^bb0(%{{.*}}: index, %[[THREAD:.*]]: index):
// CHECK: call @pwrt_begin_turn(%c0
// CHECK-NOT: kernel.parallel
// CHECK: memref.store %[[THREAD]], %arg0
// CHECK: call @pwrt_end_turn(%c0
// CHECK: call @pwrt_begin_turn(%c1
// CHECK: call @pwrt_end_turn(%c1
func.func @ordered(%out: !b, %n: index, %share: index) {
  kernel.parallel %n work %n {
  ^bb0(%head: index, %outer: index):
    kernel.parallel %n work %n ordered threads %share {
    ^bb0(%step: index, %thread: index):
      kernel.begin_turn 0
      kernel.parallel %n work %n {
      ^bb0(%chunk: index, %own: index):
        memref.store %own, %out[%chunk] : !b
      }
      kernel.end_turn 0
      kernel.begin_turn 1
      memref.store %step, %out[%head] : !b
      kernel.end_turn 1
    }
  }
  return
}

// The steps of a plain loop already run in order, so its turns are dropped.
// CHECK-LABEL: @plain_turns
// CHECK: scf.while
// CHECK: memref.store
// CHECK: return
func.func @plain_turns(%out: !b) {
  %c10 = arith.constant 10 : index
  %taken = kernel.loop %c10 ordered {
  ^bb0(%step: index):
    kernel.begin_turn 0
    memref.store %step, %out[%step] : !b
    kernel.end_turn 0
    kernel.next
  }
  return
}

// CHECK-DAG: func.func private @pwrt_begin_turn(index)
// CHECK-DAG: func.func private @pwrt_end_turn(index)

// The loops of a CPU, whose kernels pw-cpu-tile has already cut into chunks.
//
// RUN: pw-opt %s --pw-place-loops | FileCheck %s

!b = memref<?xf32>

// Each kernel is worth all threads, so the loop and its temporary stay at the device level.
// CHECK-LABEL: @large_kernels
// CHECK-NOT: kernel.parallel
// CHECK: kernel.loop %c64 attributes {kernel.level = #kernel.level<device>
// CHECK: memref.alloc(%c1000000) : memref<?xf32>
// CHECK-NEXT: kernel.parallel %c64
func.func @large_kernels(%x: f32) {
  %c64 = arith.constant 64 : index
  %c1000000 = arith.constant 1000000 : index
  %taken = kernel.loop %c64 {
  ^bb0(%step: index):
    %temporary = memref.alloc(%c1000000) : !b
    kernel.parallel %c64 work %c1000000 {
    ^bb0(%chunk: index, %thread: index):
      memref.store %x, %temporary[%chunk] : !b
    }
    kernel.next
  }
  return
}

// Small steps run in one chunk. It copies the state to the stack and back, and hands out the count through memory.
// CHECK-LABEL: @small_kernels
// CHECK: %[[STATE:.*]] = memref.alloc(%c1{{.*}} : memref<?xf32>
// CHECK: %[[COUNT:.*]] = memref.alloc(%c1{{.*}} : memref<?xindex>
// CHECK: kernel.parallel %c1{{(_[0-9]+)?}} work {{.*}} attributes {kernel.level = #kernel.level<block>, kernel.looping}
// CHECK: %[[SLOT:.*]] = memref.alloca() {{.*}} : memref<1xf32>
// CHECK-NEXT: %[[OWN:.*]] = memref.cast %[[SLOT]]
// CHECK-NEXT: %[[FIRST:.*]] = memref.load %[[STATE]]
// CHECK-NEXT: memref.store %[[FIRST]], %[[OWN]]
// CHECK-NEXT: %[[TAKEN:.*]] = kernel.loop %arg1
// CHECK: memref.store %arg0, %[[OWN]]
// CHECK: kernel.next
// CHECK: memref.store %[[TAKEN]], %[[COUNT]]
// CHECK: %[[LAST:.*]] = memref.load %[[OWN]]
// CHECK-NEXT: memref.store %[[LAST]], %[[STATE]]
// CHECK: %[[RESULT:.*]] = memref.load %[[COUNT]]
// CHECK-NEXT: return %[[RESULT]]
func.func @small_kernels(%x: f32, %n: index) -> index {
  %c1 = arith.constant 1 : index
  %state = memref.alloc(%c1) : !b
  %taken = kernel.loop %n {
  ^bb0(%step: index):
    kernel.parallel %c1 work %c1 {
    ^bb0(%chunk: index, %thread: index):
      memref.store %x, %state[%chunk] : !b
    }
    kernel.next
  }
  return %taken : index
}

// Each independent step becomes a chunk. A large temporary gets the chunk's level, and a small one goes on the stack.
// CHECK-LABEL: @independent
// CHECK: kernel.parallel %arg1 work {{.*}} attributes {kernel.level = #kernel.level<block>
// CHECK-NEXT: ^bb0(%[[STEP:.*]]: index, %{{.*}}: index):
// CHECK-NEXT: %[[TILE:.*]] = memref.alloc(%c4096) {kernel.level = #kernel.level<block>}
// CHECK-NEXT: memref.alloca() {{.*}} : memref<8xf32>
// CHECK: memref.store %arg0, %[[TILE]][%[[STEP]]]
// CHECK-NOT: kernel.loop
func.func @independent(%x: f32, %n: index) {
  %c8 = arith.constant 8 : index
  %c4096 = arith.constant 4096 : index
  %taken = kernel.loop %n independent {
  ^bb0(%step: index):
    %tile = memref.alloc(%c4096) : !b
    %small = memref.alloc(%c8) : !b
    memref.store %x, %tile[%step] : !b
    kernel.next
  }
  return
}

// Steps that take turns become an ordered kernel, also inside another kernel.
// CHECK-LABEL: @turns
// CHECK: kernel.parallel %c4 work %{{[a-z0-9_]+}} attributes
// CHECK: kernel.parallel %c32 work %{{.*}} ordered attributes {kernel.level = #kernel.level<block>
// CHECK-NEXT: ^bb0
// CHECK-NEXT: kernel.begin_turn 0
func.func @turns(%x: f32, %total: !b) {
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %heads = kernel.loop %c4 independent {
  ^bb0(%head: index):
    %steps = kernel.loop %c32 ordered attributes {kernel.level = #kernel.level<block>} {
    ^bb0(%step: index):
      kernel.begin_turn 0
      memref.store %x, %total[%head] : !b
      kernel.end_turn 0
      kernel.next
    }
    kernel.next
  }
  return
}

// A level that the loop states holds, though its steps are independent.
// CHECK-LABEL: @stated
// CHECK-NOT: kernel.parallel
// CHECK: kernel.loop %arg0 independent attributes {kernel.level = #kernel.level<device>
func.func @stated(%n: index) {
  %taken = kernel.loop %n independent attributes {kernel.level = #kernel.level<device>} {
  ^bb0(%step: index):
    kernel.next
  }
  return
}

// RUN: pw-opt %s --pw-cpu-overlap-steps | FileCheck %s
// RUN: pw-opt %s --pw-cpu-overlap-steps --pw-cpu-tile --pw-cpu-stage-rows --pw-cpu-vectorize --pw-place-loops \
// RUN:   --pw-plan-scratch -o %t
// RUN: FileCheck %s --check-prefix=PLANNED < %t
// RUN: pw-opt %t --pw-lower-loops --pw-outline | FileCheck %s --check-prefix=CALLS

!b = memref<?xf32>

// The steps take turns at the total. The tile and the result need none.
// CHECK-LABEL: @few_heads
// CHECK: kernel.loop %c32 ordered attributes {kernel.level = #kernel.level<block>}
// CHECK-NOT: kernel.begin_turn
// CHECK: kernel.store {{.*}}, %arg1
// CHECK: kernel.begin_turn 0
// CHECK-NEXT: kernel.fused
// CHECK: kernel.end_turn 0
// CHECK-NEXT: kernel.next

// PLANNED-LABEL: @few_heads
// PLANNED: kernel.parallel %c4
// PLANNED: kernel.parallel %c32 work %{{.*}} ordered threads %
// CALLS-DAG: call @pwrt_ordered(
// CALLS-DAG: call @pwrt_begin_turn(
// CALLS-DAG: call @pwrt_end_turn(
func.func @few_heads(%in: !b, %out: !b) {
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  %c4096 = arith.constant 4096 : index
  %0 = kernel.loop %c4 independent {
  ^bb0(%head: index):
    %total = memref.alloc(%c4096) : !b
    %1 = kernel.loop %c32 ordered {
    ^bb0(%step: index):
      %tile = memref.alloc(%c4096) : !b
      kernel.fused [4096] {
        %x = kernel.load %in[%step] [1] : !b
        kernel.store %x, %tile[0] [1] : !b
      }
      kernel.fused [] {
        %x = kernel.load %tile[0] [] : !b
        kernel.store %x, %out[%step] [] : !b
      }
      kernel.fused [4096] {
        %x = kernel.load %tile[0] [1] : !b
        %old = kernel.load %total[0] [1] : !b
        %new = arith.addf %old, %x : f32
        kernel.store %new, %total[0] [1] : !b
      }
      kernel.next
    }
    kernel.next
  }
  return
}

// Independent steps need no turns. With steps enough outside, the inner loop stays plain.
// CHECK-LABEL: @nests
// CHECK: kernel.loop %c4 independent attributes
// CHECK: kernel.loop %c256 independent ordered
// CHECK: kernel.loop %c4 independent {
// CHECK-NOT: _turn
func.func @nests() {
  %c4 = arith.constant 4 : index
  %c256 = arith.constant 256 : index
  %0 = kernel.loop %c4 independent {
  ^bb0(%i: index):
    %1 = kernel.loop %c256 independent {
    ^bb0(%j: index):
      %2 = kernel.loop %c4 independent {
      ^bb0(%k: index):
        kernel.next
      }
      kernel.next
    }
    kernel.next
  }
  return
}

// Nothing could overlap if all work touches the total, so the kernel is shared out instead.
// CHECK-LABEL: @all_ordered
// CHECK: kernel.loop %c32 {
// CHECK-NOT: _turn
func.func @all_ordered(%total: !b) {
  %c32 = arith.constant 32 : index
  %0 = kernel.loop %c32 ordered attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%step: index):
    kernel.fused [4096] {
      %old = kernel.load %total[0] [1] : !b
      %new = arith.addf %old, %old : f32
      kernel.store %new, %total[0] [1] : !b
    }
    kernel.next
  }
  return
}

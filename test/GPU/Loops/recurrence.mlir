// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-stage-loads -o %t.staged
// RUN: FileCheck %s --check-prefix=STAGE < %t.staged
// RUN: pw-opt %t.staged --pw-gpu-schedule-blocks -o %t.scheduled
// RUN: FileCheck %s --check-prefix=SCHEDULE < %t.scheduled
// RUN: pw-opt %t.scheduled --pw-gpu-distribute-blocks -o %t.threads
// RUN: FileCheck %s --check-prefix=THREAD --implicit-check-not kernel.fused < %t.threads
// RUN: pw-opt %t.threads --pw-gpu-unroll-steps | FileCheck %s --check-prefix=UNROLL

// The rates are copied once, and the inputs for 64 steps at a time.
// STAGE: %[[STATE:.*]] = memref.alloc
// STAGE: kernel.load %arg0[0] [16, 1]
// STAGE-NEXT: kernel.store %{{.*}}, %[[RATES:.*]][0] [16, 1]
// STAGE: kernel.loop %c32
// STAGE: kernel.fused [64, 8, 16]
// STAGE-NEXT: kernel.load %arg1[%{{.*}}] [128, 16, 1]
// STAGE-NEXT: kernel.store %{{.*}}, %[[INPUTS:.*]][0] [128, 16, 1]
// STAGE: kernel.loop %c64
// STAGE: kernel.load %[[RATES]][0] [16, 1]
// STAGE: kernel.load %[[INPUTS]][%{{.*}}] [16, 1]

// The first kernel gets the axes and the layout of the step.
// SCHEDULE: memref.alloc{{.*}}kernel.memory = "registers"
// SCHEDULE: kernel.fused [8, 16] attributes {kernel.block_layout = [[LAYOUT:.*}\]]]
// SCHEDULE: memref.alloc{{.*}}kernel.memory = "registers"
// SCHEDULE: kernel.loop %c64
// SCHEDULE: kernel.fused [8, 16] attributes {kernel.block_layout = [[LAYOUT]]

// THREAD: memref.alloca() : memref<{{[0-9]}}xf32>
// THREAD: kernel.loop %c64
// THREAD: kernel.all_reduce (add)

// UNROLL: runs {{[0-9]+}} steps at a time
// UNROLL-NOT: arith.mulf
// UNROLL-COUNT-2: {{memref|vector}}.load %alloc{{(_[0-9]+)?}}[
!b = memref<?xf32>
func.func @f(%rates: !b, %inputs: !b, %sums: !b, %zero: f32) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c128 = arith.constant 128 : index
  %c2048 = arith.constant 2048 : index
  kernel.parallel %c1 work %c1 attributes {kernel.level = #kernel.level<block>, kernel.looping} {
  ^bb0(%chunk: index, %worker: index):
    %state = memref.alloc(%c128) : !b
    kernel.fused [128] { kernel.store %zero, %state[0] [1] : !b }
    %taken = kernel.loop %c2048 {
    ^bb0(%step: index):
      %from = arith.muli %step, %c128 : index
      %to = arith.muli %step, %c8 : index
      kernel.fused [8, 16] {
        %old = kernel.load %state[0] [16, 1] : !b
        %rate = kernel.load %rates[0] [16, 1] : !b
        %x = kernel.load %inputs[%from] [16, 1] : !b
        %kept = arith.mulf %old, %rate : f32
        %new = arith.addf %kept, %x : f32
        %sum = kernel.reduce add %new over [1] per [0] : f32
        kernel.store %new, %state[0] [16, 1] : !b
        kernel.store %sum, %sums[%to] [1, 0] : !b
      }
      kernel.next
    }
  }
  return
}

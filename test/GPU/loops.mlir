// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-place-loops | FileCheck %s
// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-place-loops --pw-gpu-schedule-blocks --pw-gpu-schedule --pw-gpu-insert-barriers \
// RUN:   --pw-gpu-distribute-blocks --pw-gpu-distribute \
// RUN:   --pw-gpu-use-shared-memory --pw-plan-scratch --pw-lower-loops --pw-gpu-form-launches --pw-gpu-outline | FileCheck %s --check-prefix=HOST

// The loop is in the kernel, and asks nobody whether to stop.
// CHECK-LABEL: @small
// CHECK: kernel.parallel {{.*}}kernel.level = #kernel.level<thread>
// CHECK: kernel.loop
// HOST: gpu.func @kernel0
// HOST: scf.while
// HOST-NOT: call
// HOST: gpu.return
// HOST: gpu.func @kernel1
// HOST: memref.alloca
// HOST: scf.while
// HOST-NOT: gpu.barrier
// HOST: scf.yield
func.func @small(%x: memref<?xf32>, %n: index) {
  %taken = kernel.loop %n {
  ^bb0(%step: index):
    kernel.fused [3] {
      %v = kernel.load %x[0] [1] : memref<?xf32>
      %w = arith.mulf %v, %v : f32
      kernel.store %w, %x[0] [1] : memref<?xf32>
    }
    kernel.next
  }
  return
}

// One block runs the loop, on a copy of its state.
// CHECK-LABEL: @medium
// CHECK: %[[STATE:.*]] = memref.alloc
// CHECK: kernel.parallel %c1 {{.*}}kernel.level = #kernel.level<block>, kernel.looping
// CHECK: %[[OWN:.*]] = memref.alloc{{.*}}#kernel.level<block>
// CHECK: kernel.load %[[STATE]]
// CHECK: kernel.loop
// CHECK: kernel.load %[[OWN]]
// CHECK: kernel.next
// CHECK: kernel.store %{{.*}}, %[[STATE]]
func.func @medium(%n: index) {
  %count = arith.constant 2000 : index
  %x = memref.alloc(%count) : memref<?xf32>
  %taken = kernel.loop %n {
  ^bb0(%step: index):
    kernel.fused [2000] {
      %v = kernel.load %x[0] [1] : memref<?xf32>
      %w = arith.mulf %v, %v : f32
      kernel.store %w, %x[0] [1] : memref<?xf32>
    }
    kernel.next
  }
  return
}

// CHECK-LABEL: @large
// CHECK-NOT: kernel.parallel
// CHECK: kernel.loop {{.*}}kernel.level = #kernel.level<device>
// HOST-LABEL: func.func @large
// HOST: memref.alloca
// HOST: scf.while
// HOST-NOT: memref.alloca
// HOST: call @pwrt_fetch
// HOST-NOT: memref.alloca
// HOST: call @pwrt_launch
func.func @large(%x: memref<?xf32>, %flag: memref<?xi8>, %n: index) {
  %taken = kernel.loop %n while %flag : memref<?xi8> {
  ^bb0(%step: index):
    kernel.fused [100000] {
      %v = kernel.load %x[0] [1] : memref<?xf32>
      %w = arith.mulf %v, %v : f32
      kernel.store %w, %x[0] [1] : memref<?xf32>
    }
    kernel.next
  }
  return
}

// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-place-loops | FileCheck %s
// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-place-loops --pw-gpu-map-to-threads --pw-plan-scratch --pw-lower-loops \
// RUN:   --pw-gpu-outline | FileCheck %s --check-prefix=HOST

// The loop is in the kernel, and asks nobody whether to stop.
// CHECK-LABEL: @small
// CHECK: kernel.parallel
// CHECK: kernel.loop
// HOST: gpu.func @kernel0
// HOST: scf.while
// HOST-NOT: call
// HOST: gpu.return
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

// CHECK-LABEL: @large
// CHECK-NOT: kernel.parallel
// CHECK: runs on the host, which waits for its condition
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

// RUN: pw-opt %s --pw-gpu-lower-reductions | FileCheck %s --implicit-check-not gpu.barrier --implicit-check-not gpu.shuffle

// CHECK-LABEL: @in_a_warp
// CHECK-NOT: memref.alloca
// CHECK-COUNT-3: gpu.shuffle xor
func.func @in_a_warp(%x: f32, %n: index) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %worker: index):
    %most = kernel.all_reduce (max) %x threads %c8 stride %c1 : f32 -> f32
  }
  return
}

// CHECK-LABEL: @across_warps
// CHECK: %[[SHARED:.*]] = memref.alloca() : memref<2xf32, #gpu.address_space<workgroup>>
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK: memref.store %{{.*}}, %[[SHARED]]
// CHECK: gpu.barrier
// CHECK-COUNT-2: memref.load %[[SHARED]]
func.func @across_warps(%x: f32, %n: index) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  kernel.parallel %n work %n attributes {kernel.max_threads = 64} {
  ^bb0(%chunk: index, %worker: index):
    %sum, %before = kernel.all_reduce scan (add) %x threads %c64 stride %c1 : f32 -> f32, f32
  }
  return
}

// Alone in a loop, a reduction must wait before it posts again. Many warps' totals are shuffled.
// CHECK-LABEL: @in_a_loop
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK: gpu.barrier
// CHECK-COUNT-3: gpu.shuffle xor
// CHECK: gpu.barrier
func.func @in_a_loop(%x: f32, %n: index) {
  %c1 = arith.constant 1 : index
  %c256 = arith.constant 256 : index
  kernel.parallel %n work %n attributes {kernel.max_threads = 256} {
  ^bb0(%chunk: index, %worker: index):
    scf.for %i = %c1 to %n step %c1 {
      %sum = kernel.all_reduce (add) %x threads %c256 stride %c1 : f32 -> f32
    }
  }
  return
}

// RUN: pw-opt %s --pw-cpu-jam-rows | FileCheck %s

!b = memref<?xf32>

// Two groups of four rows run side by side. The last two rows get a kernel of their own.
// CHECK-LABEL: @left_over
// CHECK: kernel.fused [2, 64]
// CHECK-NEXT: kernel.load %arg0[512] [64, 1]
// CHECK: kernel.fused [2, 64]
// CHECK-NEXT: kernel.load %arg0[0] [256, 1]
// CHECK-NEXT: kernel.load %arg0[64] [256, 1]
// CHECK-NEXT: kernel.load %arg0[128] [256, 1]
// CHECK-NEXT: kernel.load %arg0[192] [256, 1]
// CHECK-COUNT-4: kernel.reduce add
// CHECK: kernel.store %{{.*}}, %arg1[192] [256, 1]
func.func @left_over(%in: !b, %out: !b, %n: index) {
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    kernel.fused [10, 64] {
      %x = kernel.load %in[0] [64, 1] : !b
      %sum = kernel.reduce add %x over [1] per [0] : f32
      %y = arith.divf %x, %sum : f32
      kernel.store %y, %out[0] [64, 1] : !b
    }
  }
  return
}

// CHECK-LABEL: @too_few
// CHECK: kernel.fused [3, 64]
// CHECK-NEXT: kernel.load %arg0[0] [64, 1]
// CHECK-NEXT: kernel.reduce add
// CHECK-NOT: kernel.fused
func.func @too_few(%in: !b, %out: !b, %n: index) {
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    kernel.fused [3, 64] {
      %x = kernel.load %in[0] [64, 1] : !b
      %sum = kernel.reduce add %x over [1] per [0] : f32
      %y = arith.divf %x, %sum : f32
      kernel.store %y, %out[0] [64, 1] : !b
    }
  }
  return
}

// The pass follows a schedule that states a count, and resets the count so that it is not applied twice.
// CHECK-LABEL: @stated
// CHECK: kernel.fused [3, 64] {{.*}}jam = [1, 1]
// CHECK-NEXT: kernel.load %arg0[0] [128, 1]
// CHECK-NEXT: kernel.load %arg0[64] [128, 1]
// CHECK-NOT: kernel.load
func.func @stated(%in: !b, %out: !b, %n: index) {
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    kernel.fused [6, 64] attributes {kernel.schedule = #kernel.schedule<jam = [2, 1]>} {
      %x = kernel.load %in[0] [64, 1] : !b
      kernel.store %x, %out[0] [64, 1] : !b
    }
  }
  return
}

// RUN: pw-opt %s --pw-gpu-inline-products | FileCheck %s

!b = memref<?xf32>
!f = tensor<?xf32>

// The matrix takes 192 KiB, so each half of the terms has loads of its own.
// CHECK-LABEL: @block
// CHECK: kernel.fused [2, 64, 384]
// CHECK: kernel.load %arg0[0] [128, 1, 0]
// CHECK: kernel.load %arg1[0] [0, 384, 1]
// CHECK: arith.mulf {{.*}} fastmath<contract>
// CHECK: kernel.reduce add {{.*}} over [1] per [0, 2]
// CHECK: kernel.load %arg0[64] [128, 1, 0]
// CHECK: kernel.load %arg1[24576] [0, 384, 1]
// CHECK: kernel.store %{{.*}}, %[[PRODUCT:.*]][0] [384, 0, 1]
// CHECK: kernel.fused [2, 384]
// CHECK-NEXT: kernel.load %[[PRODUCT]][0] [384, 1]
// CHECK: kernel.dot
func.func @block(%h: !b, %w: !b, %out: !b, %n: index) {
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %c384 = arith.constant 384 : index
  %taken = kernel.loop %n independent attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%step: index):
    kernel.fused [2, 384] {
      %row = kernel.fiber %h[0] [128, 0] step %c1 : !b -> !f
      %column = kernel.fiber %w[0] [0, 1] step %c384 : !b -> !f
      %dot = kernel.dot %row, %column length %c128 : !f, !f -> f32
      kernel.store %dot, %out[0] [384, 1] : !b
    }
    kernel.next
  }
  kernel.fused [2, 384] {
    %row = kernel.fiber %h[0] [128, 0] step %c1 : !b -> !f
    %column = kernel.fiber %w[0] [0, 1] step %c384 : !b -> !f
    %dot = kernel.dot %row, %column length %c128 : !f, !f -> f32
    kernel.store %dot, %out[0] [384, 1] : !b
  }
  return
}

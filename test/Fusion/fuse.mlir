// RUN: pw-opt %s --pw-to-linalg --pw-fuse | FileCheck %s

!m = tensor<64x256xf32>
!rows = tensor<64x1xf32>
!v = tensor<256xf32>
!square = tensor<256x256xf32>

// A row program, with a column sum beside it.
// CHECK-LABEL: @softmax
// CHECK-NOT: memref.alloc
// CHECK: kernel.fused [64, 256]
// CHECK-NEXT: kernel.load %arg0[0] [256, 1]
// CHECK-NOT: kernel.{{load|fused}}
// CHECK: kernel.reduce add %{{.*}} over [1] per [0]
// CHECK-NEXT: arith.divf
// CHECK-NEXT: kernel.reduce add %{{.*}} over [0] per [1]
// CHECK-NEXT: kernel.store %{{.*}}, %arg1[0] [256, 1]
// CHECK-NEXT: kernel.store %{{.*}}, %arg2[0] [0, 1]
func.func @softmax(%x: !m) -> (!m, !v) {
  %e = pw.exp %x : !m
  %sum = pw.sum %e axes [1] keep_dims : !m
  %y = pw.div %e, %sum : !m, !rows
  %columns = pw.sum %y axes [0] : !m
  return %y, %columns : !m, !v
}

// The cosines are hoisted, and nothing of size M x N is stored.
// CHECK-LABEL: @pairwise
// CHECK: memref.alloc(%c256)
// CHECK-NOT: memref.alloc
// CHECK: kernel.fused [256]
// CHECK: kernel.math cos
// CHECK: kernel.fused [64, 256]
// CHECK-NOT: kernel.math
// CHECK: kernel.reduce
func.func @pairwise(%a: !rows, %b: !v) -> tensor<64xf32> {
  %cos = pw.cos %b : !v
  %all = pw.sub %a, %cos : !rows, !v
  %y = pw.reduce_min %all axes [1] : !m
  return %y : tensor<64xf32>
}

// After a sum of everything, a cheap value is recomputed instead of stored.
// CHECK-LABEL: @recompute
// CHECK: memref.alloc(%c1)
// CHECK-NOT: memref.alloc
// CHECK-COUNT-2: kernel.math exp
func.func @recompute(%x: !m) -> !m {
  %e = pw.exp %x : !m
  %sum = pw.sum %e axes [0, 1] : !m
  %y = pw.div %e, %sum : !m, tensor<f32>
  return %y : !m
}

// The transpose costs no copy, and the tanh shares the product's kernel.
// CHECK-LABEL: @product
// CHECK-NOT: memref.alloc
// CHECK: kernel.fiber %arg0[0] [256, 0] step %c1
// CHECK: kernel.fiber %arg1[0] [0, 256] step %c1
// CHECK-NEXT: %[[DOT:.*]] = kernel.dot
// CHECK-NEXT: kernel.math tanh(%[[DOT]])
func.func @product(%x: !m, %w: !square) -> !m {
  %t = pw.transpose %w permutation [1, 0] : !square
  %z = pw.mm %x, %t : !m, !square
  %y = pw.tanh %z : !m
  return %y : !m
}

// CHECK-LABEL: @in_place
// CHECK-NOT: memref.alloc
// CHECK: kernel.store %{{.*}}, %arg0[0] [256, 1]
func.func @in_place(%x: !m {pw.inplace = 0}) -> !m {
  %y = pw.exp %x : !m
  return %y : !m
}

// CHECK-LABEL: @in_place_needs_a_copy
// CHECK: %[[DRAFT:.*]] = memref.alloc
// CHECK: kernel.store %{{.*}}, %[[DRAFT]]
// CHECK: kernel.fused [65536]
// CHECK: kernel.store %{{.*}}, %arg0[0] [1]
func.func @in_place_needs_a_copy(%x: !square {pw.inplace = 0}) -> !square {
  %t = pw.transpose %x permutation [1, 0] : !square
  %y = pw.add %x, %t : !square
  return %y : !square
}

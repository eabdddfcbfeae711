// Fusion follows the facts of the target.
// RUN: pw-opt %s --pw-to-linalg > %t
// RUN: pw-opt %t --pw-fuse | FileCheck %s --check-prefixes CHECK,USUAL
// RUN: sed 's/^module/module attributes {pw.target = {device_load_cost = 1, device_store_cost = 1, \
// RUN:   block_load_cost = 30, line_bytes = 128}}/' %t | pw-opt --pw-fuse | FileCheck %s --check-prefixes CHECK,OTHER

!m = tensor<64x256xf32>
!part = tensor<5000x20xf32>

// Where main memory is fast, the exponentials are stored and not computed again.
// CHECK-LABEL: @recompute
// OTHER: memref.alloc(%c16384)
// USUAL-NOT: memref.alloc(%c16384)
// CHECK: kernel.math exp
// USUAL: kernel.math exp
// OTHER-NOT: kernel.math exp
func.func @recompute(%x: !m) -> !m {
  %e = pw.exp %x : !m
  %sum = pw.sum %e axes [0, 1] : !m
  %y = pw.div %e, %sum : !m, tensor<f32>
  return %y : !m
}

// Where the cache is slow, a little work on a broadcast operand is repeated.
// CHECK-LABEL: @hoist
// USUAL: kernel.fused [256]
// OTHER-NOT: kernel.fused [256]
// CHECK: kernel.fused [64, 256]
func.func @hoist(%x: !m, %a: tensor<256xf32>, %b: tensor<256xf32>) -> !m {
  %scale = pw.add %a, %b : tensor<256xf32>
  %y = pw.mul %x, %scale : !m, tensor<256xf32>
  return %y : !m
}

// Parts that are narrower than a cache line share a kernel.
// CHECK-LABEL: @parts
// CHECK: kernel.fused
// USUAL: kernel.fused
// OTHER-NOT: kernel.fused
func.func @parts(%a: !part, %b: !part, %c: !part, %d: !part) -> tensor<5000x80xf32> {
  %y = pw.concat %a, %b, %c, %d axis 1 : !part
  return %y : tensor<5000x80xf32>
}

// RUN: pw-opt %s --pw-gpu-share-carries | FileCheck %s
// RUN: sed 's|// AFTER||' %s | pw-opt --pw-gpu-share-carries | FileCheck %s --check-prefix=READ

// CHECK: %[[RING:.*]] = memref.alloc(%c200)
// CHECK-NOT: memref.alloc
// CHECK: kernel.store %arg1, %[[RING]][100] [1]
// CHECK: kernel.loop
// CHECK-NOT: kernel.store
// CHECK: kernel.loop
// CHECK: kernel.next
// CHECK-NOT: kernel.store
// CHECK: kernel.next
// CHECK: kernel.load %[[RING]][100] [1]

// A step that still needs the old carry keeps both.
// READ-COUNT-2: memref.alloc
!b = memref<?xf32>
func.func @f(%out: !b, %start: f32, %n: index) {
  %c100 = arith.constant 100 : index
  %c200 = arith.constant 200 : index
  %carry = memref.alloc(%c100) : !b
  kernel.fused [100] { kernel.store %start, %carry[0] [1] : !b }
  %segments = kernel.loop %n {
  ^bb0(%segment: index):
    %ring = memref.alloc(%c200) : !b
    kernel.fused [100] {
      %x = kernel.load %carry[0] [1] : !b
      kernel.store %x, %ring[100] [1] : !b
    }
    %steps = kernel.loop %n {
    ^bb0(%step: index):
      kernel.fused [100] {
        %x = kernel.load %ring[100] [1] : !b
        %y = arith.mulf %x, %x : f32
        kernel.store %y, %ring[100] [1] : !b
      }
      kernel.next
    }
    kernel.fused [100] {
      // AFTER %old = kernel.load %carry[0] [1] : !b
      // AFTER kernel.store %old, %out[0] [1] : !b
      %x = kernel.load %ring[100] [1] : !b
      kernel.store %x, %carry[0] [1] : !b
    }
    kernel.next
  }
  kernel.fused [100] {
    %x = kernel.load %carry[0] [1] : !b
    kernel.store %x, %out[0] [1] : !b
  }
  return
}

// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-join-layers | FileCheck %s
// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-join-layers --pw-expand-math --pw-gpu-lower-rarely \
// RUN:   | FileCheck %s --check-prefix=RARE --implicit-check-not=kernel.rarely

// The hidden layer is never stored. The product over the points is summed in the launch, and then merged.
// CHECK: %[[HIDDEN:.*]] = memref.alloc
// CHECK-NOT: %[[HIDDEN]][
// CHECK: gpu.launch
// CHECK-NOT: %[[HIDDEN]][
// CHECK: through 1 layers
// CHECK-NEXT: kernel.fused [132, 4096]
// CHECK: kernel.fused [64, 64]
// CHECK-NEXT: kernel.load

// RARE: gpu.launch
// RARE: func.call
func.func @layer(%x: memref<?xf32>, %w: memref<?xf32>, %out: memref<?xf32>) {
  %one = arith.constant 1 : index
  %width = arith.constant 64 : index
  %points = arith.constant 16384 : index
  %count = arith.constant 1048576 : index
  %hidden = memref.alloc(%count) : memref<?xf32>
  kernel.fused [16384, 64] {
    %row = kernel.fiber %x[0] [64, 0] step %one : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %w[0] [0, 1] step %width : memref<?xf32> -> tensor<?xf32>
    %z = kernel.dot %row, %column length %width : tensor<?xf32>, tensor<?xf32> -> f32
    %h = kernel.math sin(%z) : (f32) -> f32
    kernel.store %h, %hidden[0] [64, 1] : memref<?xf32>
  }
  kernel.fused [64, 64] {
    %left = kernel.fiber %x[0] [1, 0] step %width : memref<?xf32> -> tensor<?xf32>
    %right = kernel.fiber %hidden[0] [0, 1] step %width : memref<?xf32> -> tensor<?xf32>
    %sum = kernel.dot %left, %right length %points : tensor<?xf32>, tensor<?xf32> -> f32
    kernel.store %sum, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

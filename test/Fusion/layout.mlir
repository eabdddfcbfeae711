// RUN: pw-opt %s --pw-to-linalg --pw-sink-concat | FileCheck %s --check-prefix SINK
// RUN: pw-opt %s --pw-to-linalg --pw-split-axes --pw-fuse | FileCheck %s --check-prefix SPLIT
// RUN: pw-opt %s --pw-to-linalg --pw-fuse --pw-simplify-axes | FileCheck %s --check-prefix AXES
// RUN: not pw-opt %s --pw-fuse 2>&1 | FileCheck %s --check-prefix EARLY
// EARLY: error: 'pw.concat' op is not of a form that --pw-to-linalg writes

// SINK-LABEL: @concat
// SINK: %[[LEFT:.*]] = linalg.generic {{.*}} ins(%arg0 :
// SINK: %[[RIGHT:.*]] = linalg.generic {{.*}} ins(%arg1 :
// SINK: %[[BOTH:.*]] = tensor.concat dim(1) %[[LEFT]], %[[RIGHT]]
// SINK-NEXT: return %[[BOTH]]
func.func @concat(%a: tensor<4x3xf32>, %b: tensor<4x5xf32>) -> tensor<4x8xf32> {
  %both = pw.concat %a, %b axis 1 : tensor<4x3xf32>, tensor<4x5xf32>
  %y = pw.exp %both : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// A group norm is one kernel, although its two halves have different shapes.
// SPLIT-LABEL: @groups
// SPLIT-NOT: memref.alloc
// SPLIT: kernel.fused [8, 4, 100]
// SPLIT: kernel.reduce add %{{.*}} over [1, 2] per [0]
// SPLIT-NOT: kernel.fused
// SPLIT: return
func.func @groups(%x: tensor<32x100xf32>, %scale: tensor<32x1xf32>) -> tensor<32x100xf32> {
  %groups = pw.reshape %x : tensor<32x100xf32> -> tensor<8x400xf32>
  %mean = pw.mean %groups axes [1] keep_dims : tensor<8x400xf32>
  %centred = pw.sub %groups, %mean : tensor<8x400xf32>, tensor<8x1xf32>
  %channels = pw.reshape %centred : tensor<8x400xf32> -> tensor<32x100xf32>
  %y = pw.mul %channels, %scale : tensor<32x100xf32>, tensor<32x1xf32>
  return %y : tensor<32x100xf32>
}

// AXES-LABEL: @image
// AXES: kernel.fused [2, 3, 20]
// AXES: kernel.load %arg1[0] [0, 1, 0]
func.func @image(%x: tensor<2x3x4x5xf32>, %scale: tensor<3x1x1xf32>) -> tensor<2x3x4x5xf32> {
  %y = pw.mul %x, %scale : tensor<2x3x4x5xf32>, tensor<3x1x1xf32>
  return %y : tensor<2x3x4x5xf32>
}

// The loops follow memory, not the transpose.
// AXES-LABEL: @transposed_sum
// AXES: kernel.fused [30, 40]
// AXES: kernel.reduce add %{{.*}} over [0] per [1]
func.func @transposed_sum(%x: tensor<30x40xf32>) -> tensor<40xf32> {
  %t = pw.transpose %x permutation [1, 0] : tensor<30x40xf32>
  %y = pw.sum %t axes [1] : tensor<40x30xf32>
  return %y : tensor<40xf32>
}

// RUN: pw-opt %s --pw-to-linalg --pw-split-axes --pw-fuse | FileCheck %s --check-prefix SPLIT
// RUN: pw-opt %s --pw-to-linalg --pw-fuse --pw-simplify-axes | FileCheck %s --check-prefix AXES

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

// 2x3 and 3x2 have no common refinement, so the exponentials are stored.
// SPLIT-LABEL: @no_common_axes
// SPLIT: memref.alloc
// SPLIT: kernel.fused [2, 3]
// SPLIT: kernel.fused [3, 2]
func.func @no_common_axes(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %e = pw.exp %x : tensor<2x3xf32>
  %other = pw.reshape %e : tensor<2x3xf32> -> tensor<3x2xf32>
  %y = pw.sin %other : tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// An index along a split axis is put together again.
// SPLIT-LABEL: @index
// SPLIT: kernel.fused [4, 8]
// SPLIT: kernel.index[0] [8, 1]
// SPLIT-NOT: kernel.fused
// SPLIT: return
func.func @index(%x: tensor<32xi64>, %scale: tensor<8xi64>) -> tensor<4x8xi64> {
  %places = pw.iota axis 0 : tensor<32xi64>
  %sum = pw.add %x, %places : tensor<32xi64>
  %rows = pw.reshape %sum : tensor<32xi64> -> tensor<4x8xi64>
  %y = pw.xor %rows, %scale : tensor<4x8xi64>, tensor<8xi64>
  return %y : tensor<4x8xi64>
}

// A slice leaves gaps between its rows, and a reduction tells its axes apart.
// AXES-LABEL: @unmerged
// AXES: kernel.fused [4, 7]
// AXES: kernel.fused [4, 9]
func.func @unmerged(%x: tensor<4x9xf32>) -> (tensor<4x7xf32>, tensor<4xf32>) {
  %part = pw.slice %x axis 1 start 0 stop 7 : tensor<4x9xf32>
  %sums = pw.sum %x axes [1] : tensor<4x9xf32>
  return %part, %sums : tensor<4x7xf32>, tensor<4xf32>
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

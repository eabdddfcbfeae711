// One attention program, tiled by one pass for two machines.

// DEFINE: %{tile} = pw-opt %s --pw-inline --pw-decompose --cse --pw-to-linalg
// RUN: %{tile} --pw-describe-target=name=znver4 --pw-cut-blocks | FileCheck %s --check-prefix=CPU
// RUN: %{tile} --pw-describe-target=name=h100 --pw-cut-blocks | FileCheck %s --check-prefix=GPU

// A core takes a head, and then 64 rows of it at a time, whose scores fit its cache.
// CPU-LABEL: @attention
// CPU: kernel.loop %c8 dims [0] independent attributes {kernel.level = #kernel.level<block>
// CPU: kernel.loop %c64 dims [1] independent attributes {kernel.level = #kernel.level<block>
// CPU: linalg.batch_matmul {{.*}} -> tensor<1x64x4096xf32>

// The whole device takes a tile that fits its last-level cache.
// GPU-LABEL: @attention
// GPU: kernel.loop {{.*}} independent attributes {kernel.level = #kernel.level<device>
// GPU: linalg.batch_matmul {{.*}} -> tensor<1x1024x4096xf32>
func.func @attention(%q: tensor<8x4096x64xf32>, %k: tensor<8x64x4096xf32>, %v: tensor<8x4096x64xf32>)
    -> tensor<8x4096x64xf32> {
  %s = pw.contract %q, %k subscripts "hid,hdj->hij" : tensor<8x4096x64xf32>, tensor<8x64x4096xf32>
  %p = pw.softmax %s axes [2] : tensor<8x4096x4096xf32>
  %y = pw.contract %p, %v subscripts "hij,hjd->hid" : tensor<8x4096x4096xf32>, tensor<8x4096x64xf32>
  return %y : tensor<8x4096x64xf32>
}

// A block is as large as the operands that it shares, and so overflows a core's cache. It is cut again, along the
// other axis. The device's cache holds it.
// CPU-LABEL: @two_axes
// CPU: kernel.loop
// CPU: kernel.loop
// CPU: linalg.matmul {{.*}} -> tensor<{{[0-9]+}}x{{[0-9]?[0-9]?[0-9]}}xf32>
// GPU-LABEL: @two_axes
// GPU: kernel.loop
// GPU-NOT: kernel.loop
// GPU: linalg.matmul {{.*}} -> tensor<{{[0-9]+}}x16384xf32>
func.func @two_axes(%q: tensor<16384x64xf32>, %k: tensor<64x16384xf32>, %v: tensor<16384x64xf32>)
    -> tensor<16384x64xf32> {
  %s = pw.mm %q, %k : tensor<16384x64xf32>, tensor<64x16384xf32>
  %p = pw.tanh %s : tensor<16384x16384xf32>
  %y = pw.mm %p, %v : tensor<16384x16384xf32>, tensor<16384x64xf32>
  return %y : tensor<16384x64xf32>
}

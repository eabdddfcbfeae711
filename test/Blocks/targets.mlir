// One attention program, tiled by one pass for two machines.

// DEFINE: %{tile} = pw-opt %s --pw-inline --pw-decompose --cse --pw-to-linalg
// RUN: %{tile} --pw-describe-target=name=znver4 --pw-cut-blocks | FileCheck %s --check-prefix=CPU
// RUN: %{tile} --pw-describe-target=name=h100 --pw-cut-blocks | FileCheck %s --check-prefix=GPU

// A core takes a head, and then 64 rows of it at a time, whose scores fit its cache.
// CPU-LABEL: @attention
// CPU: kernel.loop %c8 dims [0] independent attributes {kernel.level = #kernel.level<block>
// CPU: kernel.loop %c64 dims [1] independent attributes {kernel.level = #kernel.level<block>
// CPU: linalg.batch_matmul {{.*}} -> tensor<1x64x4096xf32>

// A GPU cuts only to bound the memory, and these scores take just half a GiB.
// GPU-LABEL: @attention
// GPU-NOT: kernel.loop
func.func @attention(%q: tensor<8x4096x64xf32>, %k: tensor<8x64x4096xf32>, %v: tensor<8x4096x64xf32>)
    -> tensor<8x4096x64xf32> {
  %s = pw.contract %q, %k subscripts "hid,hdj->hij" : tensor<8x4096x64xf32>, tensor<8x64x4096xf32>
  %p = pw.softmax %s axes [2] : tensor<8x4096x4096xf32>
  %y = pw.contract %p, %v subscripts "hij,hjd->hid" : tensor<8x4096x4096xf32>, tensor<8x4096x64xf32>
  return %y : tensor<8x4096x64xf32>
}

// A block is as large as the operands that it shares, and so overflows a core's cache. It is cut again, along the
// other axis.
// CPU-LABEL: @two_axes
// CPU: kernel.loop
// CPU: kernel.loop
// CPU: linalg.matmul {{.*}} -> tensor<{{[0-9]+}}x{{[0-9]?[0-9]?[0-9]}}xf32>
// GPU-LABEL: @two_axes
func.func @two_axes(%q: tensor<16384x64xf32>, %k: tensor<64x16384xf32>, %v: tensor<16384x64xf32>)
    -> tensor<16384x64xf32> {
  %s = pw.mm %q, %k : tensor<16384x64xf32>, tensor<64x16384xf32>
  %p = pw.tanh %s : tensor<16384x16384xf32>
  %y = pw.mm %p, %v : tensor<16384x16384xf32>, tensor<16384x64xf32>
  return %y : tensor<16384x64xf32>
}

// Each block adds to the gradient of a large table, so on a GPU it has thousands of rows.
// CPU-LABEL: @wide
// GPU-LABEL: @wide
// GPU: kernel.loop {{.*}} ordered attributes {kernel.level = #kernel.level<device>
// GPU-NOT: kernel.loop
// GPU: linalg.matmul {{.*}} -> tensor<4096x65536xf32>
func.func @wide(%h: tensor<32768x1024xf32>, %table: tensor<1024x65536xf32>) -> tensor<1024x65536xf32> {
  %s = pw.mm %h, %table : tensor<32768x1024xf32>, tensor<1024x65536xf32>
  %p = pw.softmax %s axes [1] : tensor<32768x65536xf32>
  %y = pw.contract %h, %p subscripts "nd,nv->dv" : tensor<32768x1024xf32>, tensor<32768x65536xf32>
  return %y : tensor<1024x65536xf32>
}

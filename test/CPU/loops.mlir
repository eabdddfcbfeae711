// RUN: pw-run %s --entry scalar --emit vector | FileCheck %s --check-prefix=SCALAR
// RUN: pw-run %s --entry stencil --emit vector | FileCheck %s --check-prefix=STENCIL
// RUN: pw-run %s --entry stencil --emit kernel | FileCheck %s --check-prefix=RING
// RUN: pw-run %s --entry item --emit kernel | FileCheck %s --check-prefix=ITEM
// RUN: pw-run %s --entry matrix --emit llvm | FileCheck %s --check-prefix=MATRIX
// RUN: pw-run %s --entry scalar --emit vector | pw-opt --pw-plan-scratch --pw-lower-loops | FileCheck %s --check-prefix=LOWER
// RUN: pw-run %s --entry scalar --emit linalg | not pw-opt --pw-place-loops 2>&1 | FileCheck %s --check-prefix=EARLY

// The whole loop is one chunk, and its carry is on the stack.
// SCALAR: kernel.parallel %c1{{(_[0-9]+)?}} work {{.*}}kernel.looping
// SCALAR: memref.alloca() {{.*}} : memref<1xf32>
// SCALAR: kernel.loop %c1000000

// Only between strips of steps does a loop ask whether to stop.
// LOWER: scf.while
// LOWER: call @pwrt_interrupted
// LOWER: scf.while
// LOWER-NOT: call
// LOWER-NOT: kernel.loop
// EARLY: needs --pw-fuse first
func.func private @square(%c: tensor<f32>) -> tensor<f32> {
  %y = pw.sqr %c : tensor<f32>
  return %y : tensor<f32>
}
func.func @scalar(%c: tensor<f32>) -> tensor<f32> {
  %n = arith.constant 1000000 : index
  %y = pw.scan @square(%c) steps %n : (tensor<f32>, index) -> tensor<f32>
  return %y : tensor<f32>
}

// STENCIL-NOT: kernel.looping
// STENCIL: kernel.loop %c10 attributes {kernel.level = #kernel.level<device>
// STENCIL: kernel.parallel
// STENCIL: kernel.next

// Two carries and the next one share a ring of three places, so a step is one kernel.
// RING: kernel.loop
// RING: arith.remui {{.*}}, %c3
// RING: kernel.fused
// RING-NOT: kernel.fused
// RING: kernel.next
!v = tensor<1000000xf32>
func.func private @leap(%before: !v, %now: !v) -> (!v, !v) {
  %turned = pw.reverse %before axes [0] : !v
  %after = pw.sub %now, %turned : !v
  return %now, %after : !v, !v
}
func.func @stencil(%c: !v) -> !v {
  %n = arith.constant 10 : index
  %a, %b = pw.scan @leap(%c, %c) steps %n : (!v, !v, index) -> (!v, !v)
  return %b : !v
}

// ITEM: kernel.loop
// ITEM-NOT: kernel.fused [1000000]
// ITEM: kernel.scatter set
// ITEM-NOT: kernel.fused [1000000]
// ITEM: kernel.next
func.func private @write(%c: !v, %i: tensor<i64>) -> !v {
  %old = pw.gather %c, %i : !v, tensor<i64>
  %new = pw.sqr %old : tensor<f32>
  %y = pw.scatter %c, %new, %i : !v, tensor<f32>, tensor<i64>
  return %y : !v
}
func.func @item(%c: !v, %is: tensor<50xi64>) -> !v {
  %y = pw.scan @write(%c) over(%is) : (!v, tensor<50xi64>) -> !v
  return %y : !v
}

// MATRIX: define
// MATRIX-NOT: pwrt_matmul
!m = tensor<4x4xf64>
func.func private @multiply(%c: !m, %a: !m) -> !m {
  %y = pw.mm %a, %c : !m
  return %y : !m
}
func.func @matrix(%c: !m, %a: !m) -> !m {
  %n = arith.constant 100 : index
  %y = pw.scan @multiply(%c) with(%a) steps %n : (!m, !m, index) -> !m
  return %y : !m
}

// RUN: pw-opt %s --split-input-file --verify-diagnostics --pw-autodiff --pw-vmap --pw-inline | FileCheck %s

// The forward loop gives its carries as a tape, and a reversed one reads it.
// CHECK-LABEL: func.func @gradient
// CHECK: %[[FORWARD:.*]]:2 = pw.scan {{.*}} -> (tensor<f32>, tensor<9xf32>)
// CHECK: pw.scan {{.*}} over({{.*}}%[[FORWARD]]#1) {{.*}} reverse
func.func private @step(%c: tensor<f32>, %x: tensor<f32>) -> tensor<f32> {
  %y = pw.mul %c, %x : tensor<f32>
  %z = pw.sin %y : tensor<f32>
  return %z : tensor<f32>
}
func.func private @f(%c: tensor<f32>, %xs: tensor<9xf32>) -> tensor<f32> {
  %y = pw.scan @step(%c) over(%xs) : (tensor<f32>, tensor<9xf32>) -> tensor<f32>
  return %y : tensor<f32>
}
func.func @gradient(%c: tensor<f32>, %xs: tensor<9xf32>) -> tensor<9xf32> {
  %y, %dxs = pw.grad @f(%c, %xs) wrt [1] : (tensor<f32>, tensor<9xf32>) -> (tensor<f32>, tensor<9xf32>)
  return %dxs : tensor<9xf32>
}

// A tangent is one more carry, of one loop.
// CHECK-LABEL: func.func @tangent
// CHECK: pw.scan {{.*}}(%arg0, %arg0) over(%arg1)
// CHECK-NOT: pw.scan
// CHECK: return
func.func @tangent(%c: tensor<f32>, %xs: tensor<9xf32>) -> tensor<f32> {
  %y, %dy = pw.jvp @f(%c, %xs, %c) wrt [0] : (tensor<f32>, tensor<9xf32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %dy : tensor<f32>
}

// The batch goes behind the steps, and reaches a carry that started without it.
// CHECK-LABEL: func.func @batch
// CHECK: pw.scan {{.*}} : (tensor<4xf32>, tensor<9x4xf32>, index) -> tensor<4xf32>
func.func @batch(%c: tensor<f32>, %xs: tensor<4x9xf32>) -> tensor<4xf32> {
  %y = pw.vmap @f(%c, %xs) over [1] : (tensor<f32>, tensor<4x9xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// The carries of all steps would take 16 GiB, so the tape has one for each segment.
// CHECK-LABEL: func.func @checkpoints
// CHECK: pw.scan {{.*}} whole_tape {{.*}} tensor<1024x4096xf32>
// CHECK-NOT: 1048576x4096
!v = tensor<4096xf32>
func.func private @step(%c: !v) -> !v {
  %y = pw.sin %c : !v
  return %y : !v
}
func.func private @f(%c: !v) -> !v {
  %n = arith.constant 1048576 : index
  %y = pw.scan @step(%c) steps %n : (!v, index) -> !v
  return %y : !v
}
func.func @checkpoints(%c: !v) -> !v {
  %y, %dc = pw.vjp @f(%c, %c) wrt [0] : (!v, !v) -> (!v, !v)
  return %dc : !v
}

// -----

func.func private @step(%go: tensor<i1>, %x: tensor<f32>) -> (tensor<i1>, tensor<f32>) {
  %y = pw.sqrt %x : tensor<f32>
  %on = pw.lt %y, %x : tensor<f32>
  return %on, %y : tensor<i1>, tensor<f32>
}
func.func private @f(%x: tensor<f32>) -> tensor<f32> {
  %yes = pw.ones : tensor<i1>
  // expected-error @+1 {{has no bound on its steps, which reverse mode needs: write `steps %n`}}
  %no, %y = pw.while @step(%yes, %x) : (tensor<i1>, tensor<f32>) -> (tensor<i1>, tensor<f32>)
  return %y : tensor<f32>
}
func.func @unbounded(%x: tensor<f32>) -> tensor<f32> {
  %y, %dx = pw.grad @f(%x) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %dx : tensor<f32>
}

// -----

!full = tensor<1x1x1x1x1x1x1x2xf32>
func.func private @step(%c: !full) -> !full {
  %y = pw.sin %c : !full
  return %y : !full
}
func.func private @f(%c: !full) -> !full {
  %n = arith.constant 3 : index
  // expected-error @+1 {{for each step, which is more than 8 axes}}
  %y = pw.scan @step(%c) steps %n : (!full, index) -> !full
  return %y : !full
}
func.func @rank(%c: !full) -> !full {
  %y, %dc = pw.vjp @f(%c, %c) wrt [0] : (!full, !full) -> (!full, !full)
  return %dc : !full
}

// -----

// The mapped loop is given %x only for the size of the batch. That does not put
// it on a differentiated path, so it needs no bound.
// CHECK-LABEL: func.func @only_a_size
// CHECK: pw.while
!s = tensor<f32>
!v = tensor<?xf32>
func.func private @step(%go: tensor<i1>, %a: !s, %b: !s) -> (tensor<i1>, !s, !s) {
  %next = pw.tanh %a : !s
  %on = pw.lt %next, %a : !s
  return %on, %next, %a : tensor<i1>, !s, !s
}
func.func private @f(%x: !s) -> !s {
  %yes = pw.ones : tensor<i1>
  %one = pw.ones : !s
  %fixed = pw.stop_gradient %x : !s
  %no, %a, %b = pw.while @step(%yes, %one, %fixed) : (tensor<i1>, !s, !s) -> (tensor<i1>, !s, !s)
  %y = pw.mul %x, %b : !s
  return %y : !s
}
func.func private @mapped(%x: !v) -> !v {
  %y = pw.vmap @f(%x) over [0] : (!v) -> !v
  return %y : !v
}
func.func @only_a_size(%x: !v) -> !v {
  %y, %dx = pw.vjp @mapped(%x, %x) wrt [0] : (!v, !v) -> (!v, !v)
  return %dx : !v
}

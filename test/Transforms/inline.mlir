// RUN: pw-opt %s --pw-inline --split-input-file --verify-diagnostics | FileCheck %s

!v = tensor<3xf32>

// CHECK-NOT: @inner
func.func private @inner(%x: !v) -> !v {
  %y = pw.exp %x : !v
  return %y : !v
}

// CHECK-LABEL: @main
// CHECK-NEXT: %[[ONCE:.*]] = pw.exp %arg0
// CHECK-NEXT: pw.exp %[[ONCE]]
func.func @main(%x: !v) -> !v {
  %y = call @inner(%x) : (!v) -> !v
  %z = call @inner(%y) : (!v) -> !v
  return %z : !v
}

// -----

// expected-error @+1 {{@outside needs a body of exactly one block}}
func.func private @outside()

func.func @main() {
  call @outside() : () -> ()
  return
}

// -----

func.func private @f(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

func.func @main(%x: tensor<f32>) {
  // expected-error @+1 {{cannot be inlined; run --pw-autodiff first}}
  %y, %dx = pw.grad @f(%x) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func private @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = pw.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// Every public function stays, and an unused call leaves nothing.
// CHECK-LABEL: @unused
// CHECK-NEXT: return
// CHECK-LABEL: @first
// CHECK-NEXT: pw.exp %arg0
// CHECK-NEXT: return
func.func @unused(%x: tensor<?xf32>) {
  %y = call @first(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return
}

func.func @first(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = call @f(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func private @f(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{cannot be inlined; run --pw-vmap first}}
  %y = pw.vmap @f(%x) over [0] : (tensor<2xf32>) -> tensor<2xf32>
  return
}

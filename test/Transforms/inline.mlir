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

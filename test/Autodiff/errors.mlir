// RUN: split-file %s %t
// RUN: pw-opt %t/ops.mlir --pw-autodiff --allow-unregistered-dialect --split-input-file --verify-diagnostics
// RUN: not pw-opt %t/pair.mlir --pw-autodiff="func=h" 2>&1 | FileCheck %s --check-prefix ABSENT
// RUN: not pw-opt %t/pair.mlir --pw-autodiff="func=f" 2>&1 | FileCheck %s --check-prefix TAKEN
// RUN: not pw-opt %t/pair.mlir --pw-autodiff="func=f_forward wrt=3" 2>&1 | FileCheck %s --check-prefix WRT
// ABSENT: error: there is no function @h to differentiate
// TAKEN: error: @f_forward exists already
// WRT: error: wrt names argument 3, but @f_forward has 0

//--- pair.mlir
func.func @f() { return }
func.func @f_forward() { return }

//--- ops.mlir
!s = tensor<f32>

func.func private @f(%x: !s) -> !s {
  // expected-error @+1 {{'other.exp' op lies on a differentiated path, but has no derivative}}
  %y = "other.exp"(%x) : (!s) -> !s
  return %y : !s
}

func.func @main(%x: !s) -> !s {
  %y, %dx = pw.grad @f(%x) wrt [0] : (!s) -> (!s, !s)
  return %dx : !s
}

// -----

!s = tensor<f32>

func.func private @rule(%x: !s, %dy: !s) -> !s {
  return %dy : !s
}

func.func private @custom(%x: !s) -> !s attributes {pw.custom_vjp = @rule} {
  return %x : !s
}

func.func private @f(%x: !s) -> !s {
  // expected-error @+1 {{pw.jvp cannot pass through @custom, which has a pw.custom_vjp}}
  %y = call @custom(%x) : (!s) -> !s
  return %y : !s
}

func.func @main(%x: !s) -> !s {
  %y, %dy = pw.jvp @f(%x, %x) wrt [0] : (!s, !s) -> (!s, !s)
  return %dy : !s
}

// -----

!s = tensor<f32>

func.func @f(%x: !s) -> !s {
  // expected-error @+1 {{@f calls itself; pw has no recursion}}
  %y, %dx = pw.grad @f(%x) wrt [0] : (!s) -> (!s, !s)
  return %dx : !s
}

// The attribute pw.body, and no name, marks the functions that go when nothing refers to them.
// RUN: pw-opt %s --pw-autodiff | FileCheck %s --implicit-check-not @left_over

!s = tensor<f32>

func.func private @left_over(%x: !s) -> !s attributes {pw.body} {
  return %x : !s
}

// CHECK: func.func private @pw.body_7
func.func private @pw.body_7(%x: !s) -> !s {
  return %x : !s
}

// CHECK: func.func private @called
func.func private @called(%x: !s) -> !s attributes {pw.body} {
  return %x : !s
}

// CHECK: func.func private @step
func.func private @step(%x: !s) -> !s attributes {pw.body} {
  return %x : !s
}

func.func @main(%x: !s) -> !s {
  %steps = arith.constant 3 : index
  %first = call @called(%x) : (!s) -> !s
  %last = pw.scan @step(%first) steps %steps : (!s, index) -> !s
  return %last : !s
}

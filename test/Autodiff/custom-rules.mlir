// Each rule differs from its function's true derivative, so a lost rule shows.
//
// DEFINE: %{x} = --input 3xf32=1.5,2.5,3.5
// RUN: pw-run %s --entry forward %{x} --expect 3xf32=1,2,3
// RUN: pw-run %s --entry steps %{x} --grad 0 --expect 3xf32=1,2,3 --expect 3xf32=1,2,3
// The rule calls its function, so the second derivative uses the rule again.
// RUN: pw-run %s --entry forward %{x} --grad 0 --expect 3xf32=1,2,3 --expect 3xf32=1,2,3
// RUN: pw-run %s --entry jacobians %{x} --expect 3x3xf32=1,0,0,0,2,0,0,0,3 --expect 3x3xf32=1,0,0,0,2,0,0,0,3
// RUN: pw-run %s --entry guarded --input 3xf32=0,4,9 --grad 0 --expect 3xf32=0,2,3 --expect 3xf32=0,0.5,0.5
// RUN: pw-run %s --entry linear %{x} --grad 0 --expect 3xf32=3,5,7 --expect 3xf32=2,2,2
// A shared argument gets the sum of the examples' gradients.
// RUN: pw-run %s --entry mapped %{x} --input f32=2 --grad 0,1 --expect 3xf32=3,5,7 --expect 3xf32=1.5,2,2 --expect f32=3
// RUN: pw-run %s --entry mapped_steps %{x} --grad 0 --expect 3xf32=1,2,3 --expect 3xf32=1,2,3

!s = tensor<f32>
!v = tensor<3xf32>

func.func private @step(%x: !s) -> !s attributes {pw.custom_jvp = @step_rule} {
  %y = pw.floor %x : !s
  return %y : !s
}

func.func private @step_rule(%x: !s, %dx: !s) -> !s {
  %y = call @step(%x) : (!s) -> !s
  %dy = pw.mul %y, %dx : !s
  return %dy : !s
}

func.func @mapped_steps(%x: !v) -> !v {
  %y = pw.vmap @step(%x) over [0] : (!v) -> !v
  return %y : !v
}

func.func @steps(%x: !v) -> !v attributes {pw.custom_jvp = @steps_rule} {
  %y = pw.floor %x : !v
  return %y : !v
}

func.func private @steps_rule(%x: !v, %dx: !v) -> !v {
  %y = call @steps(%x) : (!v) -> !v
  %dy = pw.mul %y, %dx : !v
  return %dy : !v
}

func.func @forward(%x: !v) -> !v {
  %ones = pw.ones : !v
  %y, %dy = pw.jvp @mapped_steps(%x, %ones) wrt [0] : (!v, !v) -> (!v, !v)
  return %dy : !v
}

func.func @jacobians(%x: !v) -> (tensor<3x3xf32>, tensor<3x3xf32>) {
  %y, %rows = pw.jacrev @steps(%x) wrt [0] : (!v) -> (!v, tensor<3x3xf32>)
  %z, %columns = pw.jacfwd @mapped_steps(%x) wrt [0] : (!v) -> (!v, tensor<3x3xf32>)
  return %rows, %columns : tensor<3x3xf32>, tensor<3x3xf32>
}

func.func @guarded(%x: !v) -> !v {
  %zero = pw.constant 0.0 : f32
  %positive = pw.gt %x, %zero : !v, !s
  %root = pw.sqrt %x : !v
  %y = call @steps(%root) : (!v) -> !v
  %z = pw.select %positive, %y, %zero : tensor<3xi1>, !v, !s
  return %z : !v
}

// A linear function that is its own rule.
func.func @linear(%x: !v) -> !v attributes {pw.custom_jvp = @linear_rule} {
  %y = pw.add %x, %x : !v
  return %y : !v
}

func.func private @linear_rule(%x: !v, %dx: !v) -> !v {
  %dy = call @linear(%dx) : (!v) -> !v
  return %dy : !v
}

func.func private @scale(%x: !s, %w: !s) -> !s attributes {pw.custom_vjp = @scale_rule} {
  %y = pw.mul %x, %w : !s
  return %y : !s
}

func.func private @scale_rule(%x: !s, %w: !s, %dy: !s) -> (!s, !s) {
  %dx = pw.min %x, %w : !s
  return %dx, %dy : !s, !s
}

func.func @mapped(%x: !v, %w: !s) -> !v {
  %y = pw.vmap @scale(%x, %w) over [0] : (!v, !s) -> !v
  return %y : !v
}

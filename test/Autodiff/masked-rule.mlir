// What a select does not choose stays out of the ops before a custom rule.
// RUN: pw-run %s --input 3xf32=0.25,0,4 --grad 0 --expect 3xf32=0,0,2 --expect 3xf32=0,0,0.5

// A slope of 0 in the rule does not pass for that, or the second derivative at 0 would be lost.
// RUN: pw-run %s --entry slope --input 3xf32=-1,0,4 --grad 0 --expect 3xf32=0,0,4 --expect 3xf32=0,1,1

!v = tensor<3xf32>

func.func private @rule(%x: !v, %dy: !v) -> !v {
  %dx = pw.mul %dy, %x : !v
  return %dx : !v
}

func.func private @custom(%x: !v) -> !v attributes {pw.custom_vjp = @rule} {
  return %x : !v
}

func.func private @guard(%x: !v, %y: !v) -> !v {
  %zero = pw.constant 0.0 : f32
  %chosen = pw.ge %x, %zero : !v, tensor<f32>
  %z = pw.select %chosen, %y, %zero : tensor<3xi1>, !v, tensor<f32>
  return %z : !v
}

func.func @main(%x: !v) -> !v {
  %half = pw.constant 0.5 : f32
  %lower = pw.sub %x, %half : !v, tensor<f32>
  %root = pw.sqrt %x : !v
  %y = call @custom(%root) : (!v) -> !v
  %z = call @guard(%lower, %y) : (!v, !v) -> !v
  return %z : !v
}

func.func private @guarded(%x: !v) -> !v {
  %y = call @custom(%x) : (!v) -> !v
  %z = call @guard(%x, %y) : (!v, !v) -> !v
  return %z : !v
}

func.func @slope(%x: !v) -> !v {
  %ones = pw.ones : !v
  %y, %dx = pw.vjp @guarded(%x, %ones) wrt [0] : (!v, !v) -> (!v, !v)
  return %dx : !v
}

// SwiGLU, the gated activation of LLaMA's feed-forward layers: silu(gate) * up.
//
// RUN: pw-run %s --input 1x2xf32=0,1 --input 1x2xf32=3,2 --grad 0,1 \
// RUN:   --expect 1x2xf32=0,1.4621172 --expect 1x2xf32=1.5,1.855341 --expect 1x2xf32=0,0.7310586
// RUN: pw-run %s --input 9x70xf32=randn --input 9x70xf32=randn --check-grad

func.func @main(%gate: tensor<?x?xf32>, %up: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %sigmoid = pw.sigmoid %gate : tensor<?x?xf32>
  %silu = pw.mul %gate, %sigmoid : tensor<?x?xf32>
  %y = pw.mul %silu, %up : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

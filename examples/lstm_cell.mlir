// The pointwise part of an LSTM cell with 64 units. Neither the four gate slices nor
// their gradients cost a copy.
//
// RUN: pw-run %s --input 2x256xf32=0.25 --input 256xf32=0.75 --input 2x64xf32=1 \
// RUN:   --expect 2x64xf32=0.62765528 --expect 2x64xf32=1.2878285
// RUN: pw-run %s --input 5x256xf32=randn --input 256xf32=randn --input 5x64xf32=randn --check-grad
// RUN: pw-run %s --input 5x256xf32=1 --input 256xf32=1 --input 5x64xf32=1 --grad 0,1,2 --emit kernel \
// RUN:   | FileCheck %s --implicit-check-not memref.alloc
// CHECK: kernel.fused
// CHECK-NOT: kernel.fused

!gates = tensor<?x256xf32>
!state = tensor<?x64xf32>

func.func @main(%gates: !gates, %bias: tensor<256xf32>, %cell: !state) -> (!state, !state) {
  %z = pw.add %gates, %bias : !gates, tensor<256xf32>
  %zi = pw.slice %z axis 1 start 0 stop 64 : !gates
  %zf = pw.slice %z axis 1 start 64 stop 128 : !gates
  %zg = pw.slice %z axis 1 start 128 stop 192 : !gates
  %zo = pw.slice %z axis 1 start 192 stop 256 : !gates
  %input = pw.sigmoid %zi : !state
  %forget = pw.sigmoid %zf : !state
  %candidate = pw.tanh %zg : !state
  %output = pw.sigmoid %zo : !state

  %kept = pw.mul %forget, %cell : !state
  %new_cell = pw.axpy %kept, %candidate, %input : !state
  %squashed = pw.tanh %new_cell : !state
  %hidden = pw.mul %output, %squashed : !state
  return %hidden, %new_cell : !state, !state
}

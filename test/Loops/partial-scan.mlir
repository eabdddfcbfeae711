// DEFINE: %{run} = pw-run %s --input 4xf32=1,2,3,4
// RUN: %{run} --target reference --input i64=3 --expect f32=6 --expect 4xf32=1,3,6,0 --expect 4xf32=6,5,3,0
// RUN: %{run} --target reference --input i64=9 --expect f32=10 --expect 4xf32=1,3,6,10 --expect 4xf32=10,9,7,4
// RUN: %{run} --target reference --input i64=-1 --expect f32=0 --expect 4xf32=0 --expect 4xf32=0
// RUN: %{run} --target cpu --input i64=3 --expect f32=6 --expect 4xf32=1,3,6,0 --expect 4xf32=6,5,3,0
// RUN: %{run} --target cpu --input i64=9 --expect f32=10 --expect 4xf32=1,3,6,10 --expect 4xf32=10,9,7,4
// RUN: %{run} --target cpu --input i64=-1 --expect f32=0 --expect 4xf32=0 --expect 4xf32=0
// RUN: %{run} --target cuda-sim --input i64=3 --expect f32=6 --expect 4xf32=1,3,6,0 --expect 4xf32=6,5,3,0
// RUN: %{run} --target cuda-sim --input i64=9 --expect f32=10 --expect 4xf32=1,3,6,10 --expect 4xf32=10,9,7,4
// RUN: %{run} --target cuda-sim --input i64=-1 --expect f32=0 --expect 4xf32=0 --expect 4xf32=0
// RUN: pw-run %s --input 4xf32=randn --input i64=3 --check-grad
// RUN: sed 's/with(%%count)/with(%%zero)/; s/tensor<i64>/tensor<f32>/g' %s | not pw-opt 2>&1 | FileCheck %s
// CHECK: needs a tensor<i64> as the last tensor in `with`

!s = tensor<f32>
!v = tensor<4xf32>

func.func private @step(%total: !s, %x: !s, %n: tensor<i64>) -> (!s, !s) {
  %next = pw.add %total, %x : !s
  return %next, %next : !s, !s
}

func.func @main(%xs: !v, %count: tensor<i64>) -> (!s, !v, !v) {
  %zero = pw.constant 0.0 : f32
  %last, %up = pw.partial_scan @step(%zero) over(%xs) with(%count) : (!s, !v, tensor<i64>) -> (!s, !v)
  %same, %down = pw.partial_scan @step(%zero) over(%xs) with(%count) reverse : (!s, !v, tensor<i64>) -> (!s, !v)
  return %last, %up, %down : !s, !v, !v
}

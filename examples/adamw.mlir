// One step of AdamW. The weights and both moments are updated where they lie, so
// the step allocates nothing.
//
// RUN: pw-run %s --input 2xf32=1,-2 --input 2xf32=0 --input 2xf32=0 --input 2xf32=0.5,-4 \
// RUN:   --input f32=1 --input f32=0.1 \
// RUN:   --expect 2xf32=0.899,-1.898 --expect 2xf32=0.05,-0.4 --expect 2xf32=0.00025,0.016
// RUN: pw-run %s --input 99xf32=1 --input 99xf32=1 --input 99xf32=1 --input 99xf32=1 --input f32=1 \
// RUN:   --input f32=1 --emit vector | FileCheck %s --implicit-check-not memref.alloc
// CHECK: kernel.parallel
// CHECK-NOT: kernel.parallel

!v = tensor<?xf32>
!s = tensor<f32>

func.func @main(%weight: !v {pw.inplace = 0}, %mean: !v {pw.inplace = 1}, %variance: !v {pw.inplace = 2},
                %gradient: !v, %step: !s, %rate: !s) -> (!v, !v, !v) {
  %one = pw.constant 1.0 : f32
  %beta1 = pw.constant 0.9 : f32
  %beta2 = pw.constant 0.999 : f32
  %gain1 = pw.constant 0.1 : f32
  %gain2 = pw.constant 0.001 : f32
  %epsilon = pw.constant 1.0e-8 : f32
  %decay = pw.constant -0.01 : f32

  %square = pw.sqr %gradient : !v
  %new_mean = pw.lerp %mean, %gradient, %gain1 : !v, !v, !s
  %new_variance = pw.lerp %variance, %square, %gain2 : !v, !v, !s

  // Scalars: pw computes these outside the loop.
  %power1 = pw.pow %beta1, %step : !s
  %power2 = pw.pow %beta2, %step : !s
  %correction1 = pw.sub %power1, %one : !s
  %correction2 = pw.sub %one, %power2 : !s
  %step_size = pw.div %rate, %correction1 : !s
  %unbias = pw.rsqrt %correction2 : !s
  %shrink = pw.axpy %one, %rate, %decay : !s

  %deviation = pw.sqrt %new_variance : !v
  %divisor = pw.axpy %epsilon, %deviation, %unbias : !s, !v, !s
  %decayed = pw.mul %weight, %shrink : !v, !s
  %new_weight = pw.addcdiv %decayed, %new_mean, %divisor, %step_size : !v, !v, !v, !s
  return %new_weight, %new_mean, %new_variance : !v, !v, !v
}

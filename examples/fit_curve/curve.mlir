// The mean squared error of amplitude · exp(-rate · t) · cos(frequency · t). fit.c descends its gradient.
//
// RUN: pw-run %s --input f64=2 --input f64=0 --input f64=0 --input 2xf64=0,1 --input 2xf64=1,5 --expect f64=5

!scalar = tensor<f64>
!samples = tensor<?xf64>

func.func @loss(%amplitude: !scalar, %rate: !scalar, %frequency: !scalar, %t: !samples, %y: !samples) -> !scalar {
  %age = pw.mul %t, %rate : !samples, !scalar
  %exponent = pw.neg %age : !samples
  %decay = pw.exp %exponent : !samples
  %angle = pw.mul %t, %frequency : !samples, !scalar
  %wave = pw.cos %angle : !samples
  %shape = pw.mul %decay, %wave : !samples
  %curve = pw.mul %shape, %amplitude : !samples, !scalar
  %error = pw.sub %curve, %y : !samples
  %square = pw.sqr %error : !samples
  %mean = pw.mean %square axes [0] : !samples
  return %mean : !scalar
}

// The price of European calls, and their Greeks by differentiation: delta, the
// derivative by time to expiry, rho, vega, and gamma as the derivative of delta.
//
// RUN: pw-run %s --input 1xf64=100 --input 1xf64=100 --input 1xf64=1 --input 1xf64=0.05 --input 1xf64=0.2 \
// RUN:   --rtol 1e-10 --expect 1xf64=10.450583572186 --expect 1xf64=0.63683065117562 \
// RUN:   --expect 1xf64=6.4140275464382 --expect 1xf64=53.232481545376 --expect 1xf64=37.524034691694 \
// RUN:   --expect 1xf64=0.018762017345847

!v = tensor<?xf64>
!s = tensor<f64>

func.func private @normal_cdf(%x: !v) -> !v {
  %half = pw.constant 0.5 : f64
  %scale = pw.constant -0.7071067811865476 : f64
  %scaled = pw.mul %x, %scale : !v, !s
  %tail = pw.erfc %scaled : !v
  %p = pw.mul %tail, %half : !v, !s
  return %p : !v
}

func.func private @price(%spot: !v, %strike: !v, %years: !v, %rate: !v, %volatility: !v) -> !v {
  %half = pw.constant 0.5 : f64
  %root = pw.sqrt %years : !v
  %spread = pw.mul %volatility, %root : !v
  %ratio = pw.div %spot, %strike : !v
  %moneyness = pw.log %ratio : !v
  %drift = pw.addcmul %rate, %volatility, %volatility, %half : !v, !v, !v, !s
  %distance = pw.axpy %moneyness, %drift, %years : !v
  %d1 = pw.div %distance, %spread : !v
  %d2 = pw.sub %d1, %spread : !v
  %n1 = call @normal_cdf(%d1) : (!v) -> !v
  %n2 = call @normal_cdf(%d2) : (!v) -> !v

  %growth = pw.mul %rate, %years : !v
  %shrinkage = pw.neg %growth : !v
  %discount = pw.exp %shrinkage : !v
  %present = pw.mul %strike, %discount : !v
  %gain = pw.mul %spot, %n1 : !v
  %cost = pw.mul %present, %n2 : !v
  %price = pw.sub %gain, %cost : !v
  return %price : !v
}

func.func private @first_order(%spot: !v, %strike: !v, %years: !v, %rate: !v, %volatility: !v, %ones: !v)
    -> (!v, !v, !v, !v, !v) {
  %r:5 = pw.vjp @price(%spot, %strike, %years, %rate, %volatility, %ones) wrt [0, 2, 3, 4]
      : (!v, !v, !v, !v, !v, !v) -> (!v, !v, !v, !v, !v)
  return %r#0, %r#1, %r#2, %r#3, %r#4 : !v, !v, !v, !v, !v
}

func.func @main(%spot: !v, %strike: !v, %years: !v, %rate: !v, %volatility: !v) -> (!v, !v, !v, !v, !v, !v) {
  %one = pw.constant 1.0 : f64
  %ones = pw.expand %one, %spot : !s, !v
  %price, %delta, %by_time, %rho, %vega, %by_spot:5 =
      pw.jvp @first_order(%spot, %strike, %years, %rate, %volatility, %ones, %ones) wrt [0]
      : (!v, !v, !v, !v, !v, !v, !v) -> (!v, !v, !v, !v, !v, !v, !v, !v, !v, !v)
  return %price, %delta, %by_time, %rho, %vega, %by_spot#1 : !v, !v, !v, !v, !v, !v
}

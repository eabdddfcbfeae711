module {
  func.func @abs0(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.abs %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @neg1(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.neg %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @sign2(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.sign %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @sqr3(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.sqr %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @floor4(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.floor %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @ceil5(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.ceil %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @trunc6(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.trunc %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @round7(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.round %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @roundeven8(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.roundeven %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @frac9(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.frac %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @sqrt10(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.sqrt %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @reciprocal11(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.reciprocal %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @rsqrt12(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.rsqrt %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @log13(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.log %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @log214(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.log2 %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @log1015(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.log10 %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @log1p16(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.log1p %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @exp17(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.exp %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @exp218(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.exp2 %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @expm119(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.expm1 %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @sin20(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.sin %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @cos21(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.cos %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @atan22(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.atan %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @sinh23(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.sinh %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @cosh24(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.cosh %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @tanh25(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.tanh %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @asinh26(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.asinh %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @erf27(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.erf %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @erfc28(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.erfc %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @sigmoid29(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.sigmoid %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @softplus30(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.softplus %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @tanh_slope31(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.tanh_slope %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @sigmoid_slope32(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.sigmoid_slope %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @gaussian33(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.gaussian %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @atan_slope34(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.atan_slope %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @asinh_slope35(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.asinh_slope %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @tan36(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.tan %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @asin37(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.asin %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @acos38(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.acos %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @atanh39(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.atanh %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @asin_slope40(%arg0: tensor<3x1x21xf16>) -> tensor<3x1x21xf16> {
    %0 = pw.asin_slope %arg0 : tensor<3x1x21xf16>
    return %0 : tensor<3x1x21xf16>
  }
  func.func @atanh_slope41(%arg0: tensor<?x1x21xbf16>) -> tensor<?x1x21xbf16> {
    %0 = pw.atanh_slope %arg0 : tensor<?x1x21xbf16>
    return %0 : tensor<?x1x21xbf16>
  }
  func.func @acosh42(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.acosh %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @acosh_slope43(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xf64> {
    %0 = pw.acosh_slope %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xf64>
  }
  func.func @stop_gradient44(%arg0: tensor<3x1x21xf32>) -> tensor<3x1x21xf32> {
    %0 = pw.stop_gradient %arg0 : tensor<3x1x21xf32>
    return %0 : tensor<3x1x21xf32>
  }
  func.func @add45(%arg0: tensor<?x1x21xf64>, %arg1: tensor<?x1xf64>) -> tensor<?x5x21xf64> {
    %0 = pw.add %arg0, %arg1 : tensor<?x1x21xf64>, tensor<?x1xf64> -> tensor<?x5x21xf64>
    return %0 : tensor<?x5x21xf64>
  }
  func.func @sub46(%arg0: tensor<3x1x21xi32>, %arg1: tensor<5x1xi32>) -> tensor<3x5x21xi32> {
    %0 = pw.sub %arg0, %arg1 : tensor<3x1x21xi32>, tensor<5x1xi32>
    return %0 : tensor<3x5x21xi32>
  }
  func.func @mul47(%arg0: tensor<?x1x21xi64>, %arg1: tensor<?x1xi64>) -> tensor<?x5x21xi64> {
    %0 = pw.mul %arg0, %arg1 : tensor<?x1x21xi64>, tensor<?x1xi64> -> tensor<?x5x21xi64>
    return %0 : tensor<?x5x21xi64>
  }
  func.func @max48(%arg0: tensor<3x1x21xf16>, %arg1: tensor<5x1xf16>) -> tensor<3x5x21xf16> {
    %0 = pw.max %arg0, %arg1 : tensor<3x1x21xf16>, tensor<5x1xf16>
    return %0 : tensor<3x5x21xf16>
  }
  func.func @min49(%arg0: tensor<?x1x21xbf16>, %arg1: tensor<?x1xbf16>) -> tensor<?x5x21xbf16> {
    %0 = pw.min %arg0, %arg1 : tensor<?x1x21xbf16>, tensor<?x1xbf16> -> tensor<?x5x21xbf16>
    return %0 : tensor<?x5x21xbf16>
  }
  func.func @div50(%arg0: tensor<3x1x21xf32>, %arg1: tensor<5x1xf32>) -> tensor<3x5x21xf32> {
    %0 = pw.div %arg0, %arg1 : tensor<3x1x21xf32>, tensor<5x1xf32>
    return %0 : tensor<3x5x21xf32>
  }
  func.func @fmod51(%arg0: tensor<?x1x21xf64>, %arg1: tensor<?x1xf64>) -> tensor<?x5x21xf64> {
    %0 = pw.fmod %arg0, %arg1 : tensor<?x1x21xf64>, tensor<?x1xf64> -> tensor<?x5x21xf64>
    return %0 : tensor<?x5x21xf64>
  }
  func.func @remainder52(%arg0: tensor<3x1x21xi32>, %arg1: tensor<5x1xi32>) -> tensor<3x5x21xi32> {
    %0 = pw.remainder %arg0, %arg1 : tensor<3x1x21xi32>, tensor<5x1xi32>
    return %0 : tensor<3x5x21xi32>
  }
  func.func @atan253(%arg0: tensor<?x1x21xbf16>, %arg1: tensor<?x1xbf16>) -> tensor<?x5x21xbf16> {
    %0 = pw.atan2 %arg0, %arg1 : tensor<?x1x21xbf16>, tensor<?x1xbf16> -> tensor<?x5x21xbf16>
    return %0 : tensor<?x5x21xbf16>
  }
  func.func @hypot54(%arg0: tensor<3x1x21xf32>, %arg1: tensor<5x1xf32>) -> tensor<3x5x21xf32> {
    %0 = pw.hypot %arg0, %arg1 : tensor<3x1x21xf32>, tensor<5x1xf32>
    return %0 : tensor<3x5x21xf32>
  }
  func.func @pow55(%arg0: tensor<?x1x21xbf16>, %arg1: tensor<?x1xbf16>) -> tensor<?x5x21xbf16> {
    %0 = pw.pow %arg0, %arg1 : tensor<?x1x21xbf16>, tensor<?x1xbf16> -> tensor<?x5x21xbf16>
    return %0 : tensor<?x5x21xbf16>
  }
  func.func @pow_slope56(%arg0: tensor<3x1x21xf16>, %arg1: tensor<5x1xf16>) -> tensor<3x5x21xf16> {
    %0 = pw.pow_slope %arg0, %arg1 : tensor<3x1x21xf16>, tensor<5x1xf16>
    return %0 : tensor<3x5x21xf16>
  }
  func.func @eq57(%arg0: tensor<?x1x21xbf16>, %arg1: tensor<?x1xbf16>) -> tensor<?x5x21xi1> {
    %0 = pw.eq %arg0, %arg1 : tensor<?x1x21xbf16>, tensor<?x1xbf16> -> tensor<?x5x21xi1>
    return %0 : tensor<?x5x21xi1>
  }
  func.func @ne58(%arg0: tensor<3x1x21xf32>, %arg1: tensor<5x1xf32>) -> tensor<3x5x21xi1> {
    %0 = pw.ne %arg0, %arg1 : tensor<3x1x21xf32>, tensor<5x1xf32>
    return %0 : tensor<3x5x21xi1>
  }
  func.func @lt59(%arg0: tensor<?x1x21xf64>, %arg1: tensor<?x1xf64>) -> tensor<?x5x21xi1> {
    %0 = pw.lt %arg0, %arg1 : tensor<?x1x21xf64>, tensor<?x1xf64> -> tensor<?x5x21xi1>
    return %0 : tensor<?x5x21xi1>
  }
  func.func @le60(%arg0: tensor<3x1x21xi32>, %arg1: tensor<5x1xi32>) -> tensor<3x5x21xi1> {
    %0 = pw.le %arg0, %arg1 : tensor<3x1x21xi32>, tensor<5x1xi32>
    return %0 : tensor<3x5x21xi1>
  }
  func.func @gt61(%arg0: tensor<?x1x21xi64>, %arg1: tensor<?x1xi64>) -> tensor<?x5x21xi1> {
    %0 = pw.gt %arg0, %arg1 : tensor<?x1x21xi64>, tensor<?x1xi64> -> tensor<?x5x21xi1>
    return %0 : tensor<?x5x21xi1>
  }
  func.func @ge62(%arg0: tensor<3x1x21xi1>, %arg1: tensor<5x1xi1>) -> tensor<3x5x21xi1> {
    %0 = pw.ge %arg0, %arg1 : tensor<3x1x21xi1>, tensor<5x1xi1>
    return %0 : tensor<3x5x21xi1>
  }
  func.func @isnan63(%arg0: tensor<?x1x21xf64>) -> tensor<?x1x21xi1> {
    %0 = pw.isnan %arg0 : tensor<?x1x21xf64>
    return %0 : tensor<?x1x21xi1>
  }
  func.func @isfinite64(%arg0: tensor<3x1x21xi32>) -> tensor<3x1x21xi1> {
    %0 = pw.isfinite %arg0 : tensor<3x1x21xi32>
    return %0 : tensor<3x1x21xi1>
  }
  func.func @and65(%arg0: tensor<?x1x21xi64>, %arg1: tensor<?x1xi64>) -> tensor<?x5x21xi64> {
    %0 = pw.and %arg0, %arg1 : tensor<?x1x21xi64>, tensor<?x1xi64> -> tensor<?x5x21xi64>
    return %0 : tensor<?x5x21xi64>
  }
  func.func @or66(%arg0: tensor<3x1x21xi1>, %arg1: tensor<5x1xi1>) -> tensor<3x5x21xi1> {
    %0 = pw.or %arg0, %arg1 : tensor<3x1x21xi1>, tensor<5x1xi1>
    return %0 : tensor<3x5x21xi1>
  }
  func.func @xor67(%arg0: tensor<?x1x21xi32>, %arg1: tensor<?x1xi32>) -> tensor<?x5x21xi32> {
    %0 = pw.xor %arg0, %arg1 : tensor<?x1x21xi32>, tensor<?x1xi32> -> tensor<?x5x21xi32>
    return %0 : tensor<?x5x21xi32>
  }
  func.func @not68(%arg0: tensor<3x1x21xi64>) -> tensor<3x1x21xi64> {
    %0 = pw.not %arg0 : tensor<3x1x21xi64>
    return %0 : tensor<3x1x21xi64>
  }
  func.func @clamp69(%arg0: tensor<?x1x21xf64>, %arg1: tensor<?x1xf64>, %arg2: tensor<?xf64>) -> tensor<?x5x21xf64> {
    %0 = pw.clamp %arg0, %arg1, %arg2 : tensor<?x1x21xf64>, tensor<?x1xf64>, tensor<?xf64> -> tensor<?x5x21xf64>
    return %0 : tensor<?x5x21xf64>
  }
  func.func @lerp70(%arg0: tensor<3x1x21xf32>, %arg1: tensor<5x1xf32>, %arg2: tensor<21xf32>) -> tensor<3x5x21xf32> {
    %0 = pw.lerp %arg0, %arg1, %arg2 : tensor<3x1x21xf32>, tensor<5x1xf32>, tensor<21xf32>
    return %0 : tensor<3x5x21xf32>
  }
  func.func @axpy71(%arg0: tensor<?x1x21xi64>, %arg1: tensor<?x1xi64>, %arg2: tensor<?xi64>) -> tensor<?x5x21xi64> {
    %0 = pw.axpy %arg0, %arg1, %arg2 : tensor<?x1x21xi64>, tensor<?x1xi64>, tensor<?xi64> -> tensor<?x5x21xi64>
    return %0 : tensor<?x5x21xi64>
  }
  func.func @addcmul72(%arg0: tensor<3x1x21xf16>, %arg1: tensor<5x1xf16>, %arg2: tensor<21xf16>, %arg3: tensor<f16>) -> tensor<3x5x21xf16> {
    %0 = pw.addcmul %arg0, %arg1, %arg2, %arg3 : tensor<3x1x21xf16>, tensor<5x1xf16>, tensor<21xf16>, tensor<f16>
    return %0 : tensor<3x5x21xf16>
  }
  func.func @addcdiv73(%arg0: tensor<?x1x21xbf16>, %arg1: tensor<?x1xbf16>, %arg2: tensor<?xbf16>, %arg3: tensor<bf16>) -> tensor<?x5x21xbf16> {
    %0 = pw.addcdiv %arg0, %arg1, %arg2, %arg3 : tensor<?x1x21xbf16>, tensor<?x1xbf16>, tensor<?xbf16>, tensor<bf16> -> tensor<?x5x21xbf16>
    return %0 : tensor<?x5x21xbf16>
  }
  func.func @max74(%arg0: tensor<5x21xf32>, %arg1: tensor<21xf32>) -> tensor<5x21xf32> {
    %0 = pw.max %arg0, %arg1 split_ties : tensor<5x21xf32>, tensor<21xf32>
    return %0 : tensor<5x21xf32>
  }
  func.func @select75(%arg0: tensor<?x21xi64>, %arg1: tensor<?x1xi64>) -> tensor<?x21xi64> {
    %0 = pw.gt %arg0, %arg1 : tensor<?x21xi64>, tensor<?x1xi64>
    %1 = pw.select %0, %arg0, %arg1 : tensor<?x21xi1>, tensor<?x21xi64>, tensor<?x1xi64>
    return %1 : tensor<?x21xi64>
  }
  func.func @cast76(%arg0: tensor<5x21xi1>) -> (tensor<5x21xf16>, tensor<5x21xbf16>, tensor<5x21xf32>, tensor<5x21xf64>, tensor<5x21xi32>, tensor<5x21xi64>, tensor<5x21xi1>) {
    %0 = pw.cast %arg0 : tensor<5x21xi1> -> tensor<5x21xf16>
    %1 = pw.cast %arg0 : tensor<5x21xi1> -> tensor<5x21xbf16>
    %2 = pw.cast %arg0 : tensor<5x21xi1> -> tensor<5x21xf32>
    %3 = pw.cast %arg0 : tensor<5x21xi1> -> tensor<5x21xf64>
    %4 = pw.cast %arg0 : tensor<5x21xi1> -> tensor<5x21xi32>
    %5 = pw.cast %arg0 : tensor<5x21xi1> -> tensor<5x21xi64>
    %6 = pw.cast %arg0 : tensor<5x21xi1> -> tensor<5x21xi1>
    return %0, %1, %2, %3, %4, %5, %6 : tensor<5x21xf16>, tensor<5x21xbf16>, tensor<5x21xf32>, tensor<5x21xf64>, tensor<5x21xi32>, tensor<5x21xi64>, tensor<5x21xi1>
  }
  func.func @constant77(%arg0: tensor<?x1xi64>) -> tensor<?x3xi64> {
    %0 = pw.constant dense<[1, -2, 3]> : tensor<3xi64>
    %1 = pw.add %arg0, %0 : tensor<?x1xi64>, tensor<3xi64>
    return %1 : tensor<?x3xi64>
  }
  func.func @from_size78(%arg0: tensor<5x21xf16>) -> tensor<5x21xf16> {
    %c1 = arith.constant 1 : index
    %dim = tensor.dim %arg0, %c1 : tensor<5x21xf16>
    %0 = pw.from_size %dim : tensor<f16>
    %1 = pw.mul %arg0, %0 : tensor<5x21xf16>, tensor<f16>
    return %1 : tensor<5x21xf16>
  }
  func.func @dynamic_slice79(%arg0: tensor<?x21xf32>) -> tensor<?x5xf32> {
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x21xf32>
    %c0_0 = arith.constant 0 : index
    %dim_1 = tensor.dim %arg0, %c0_0 : tensor<?x21xf32>
    %0 = pw.dynamic_slice %arg0, %dim, %dim_1 axis 1 : tensor<?x21xf32>, index, index -> tensor<?x5xf32>
    return %0 : tensor<?x5xf32>
  }
  func.func @randperm80(%arg0: tensor<f32>) -> tensor<1003xi64> {
    %0 = pw.constant 5 : i64
    %1 = pw.randperm %0 : tensor<i64> -> tensor<1003xi64>
    return %1 : tensor<1003xi64>
  }
  func.func @sum81(%arg0: tensor<?x5x21xf64>) -> tensor<?x21xf64> {
    %0 = pw.sum %arg0 axes [0] : tensor<?x5x21xf64> -> tensor<?x21xf64>
    return %0 : tensor<?x21xf64>
  }
  func.func @sum82(%arg0: tensor<3x5x21xi32>) -> tensor<3x5x1xi32> {
    %0 = pw.sum %arg0 axes [-1] keep_dims : tensor<3x5x21xi32>
    return %0 : tensor<3x5x1xi32>
  }
  func.func @sum83(%arg0: tensor<?x5x21xi64>) -> tensor<?xi64> {
    %0 = pw.sum %arg0 axes [2, 0] : tensor<?x5x21xi64> -> tensor<?xi64>
    return %0 : tensor<?xi64>
  }
  func.func @sum84(%arg0: tensor<3x5x21xf16>) -> tensor<3x5x21xf16> {
    %0 = pw.sum %arg0 axes [] : tensor<3x5x21xf16>
    return %0 : tensor<3x5x21xf16>
  }
  func.func @mean85(%arg0: tensor<?x5x21xbf16>) -> tensor<?x21xbf16> {
    %0 = pw.mean %arg0 axes [0] : tensor<?x5x21xbf16> -> tensor<?x21xbf16>
    return %0 : tensor<?x21xbf16>
  }
  func.func @mean86(%arg0: tensor<3x5x21xf32>) -> tensor<3x5x1xf32> {
    %0 = pw.mean %arg0 axes [-1] keep_dims : tensor<3x5x21xf32>
    return %0 : tensor<3x5x1xf32>
  }
  func.func @mean87(%arg0: tensor<?x5x21xf64>) -> tensor<?xf64> {
    %0 = pw.mean %arg0 axes [2, 0] : tensor<?x5x21xf64> -> tensor<?xf64>
    return %0 : tensor<?xf64>
  }
  func.func @mean88(%arg0: tensor<3x5x21xf16>) -> tensor<3x5x21xf16> {
    %0 = pw.mean %arg0 axes [] : tensor<3x5x21xf16>
    return %0 : tensor<3x5x21xf16>
  }
  func.func @reduce_max89(%arg0: tensor<?x5x21xi64>) -> tensor<?x21xi64> {
    %0 = pw.reduce_max %arg0 axes [0] : tensor<?x5x21xi64> -> tensor<?x21xi64>
    return %0 : tensor<?x21xi64>
  }
  func.func @reduce_max90(%arg0: tensor<3x5x21xf16>) -> tensor<3x5x1xf16> {
    %0 = pw.reduce_max %arg0 axes [-1] keep_dims : tensor<3x5x21xf16>
    return %0 : tensor<3x5x1xf16>
  }
  func.func @reduce_max91(%arg0: tensor<?x5x21xbf16>) -> tensor<?xbf16> {
    %0 = pw.reduce_max %arg0 axes [2, 0] : tensor<?x5x21xbf16> -> tensor<?xbf16>
    return %0 : tensor<?xbf16>
  }
  func.func @reduce_max92(%arg0: tensor<3x5x21xf32>) -> tensor<3x5x21xf32> {
    %0 = pw.reduce_max %arg0 axes [] : tensor<3x5x21xf32>
    return %0 : tensor<3x5x21xf32>
  }
  func.func @reduce_min93(%arg0: tensor<?x5x21xf64>) -> tensor<?x21xf64> {
    %0 = pw.reduce_min %arg0 axes [0] : tensor<?x5x21xf64> -> tensor<?x21xf64>
    return %0 : tensor<?x21xf64>
  }
  func.func @reduce_min94(%arg0: tensor<3x5x21xi32>) -> tensor<3x5x1xi32> {
    %0 = pw.reduce_min %arg0 axes [-1] keep_dims : tensor<3x5x21xi32>
    return %0 : tensor<3x5x1xi32>
  }
  func.func @reduce_min95(%arg0: tensor<?x5x21xi64>) -> tensor<?xi64> {
    %0 = pw.reduce_min %arg0 axes [2, 0] : tensor<?x5x21xi64> -> tensor<?xi64>
    return %0 : tensor<?xi64>
  }
  func.func @reduce_min96(%arg0: tensor<3x5x21xf16>) -> tensor<3x5x21xf16> {
    %0 = pw.reduce_min %arg0 axes [] : tensor<3x5x21xf16>
    return %0 : tensor<3x5x21xf16>
  }
  func.func @expand97(%arg0: tensor<?x1xi1>, %arg1: tensor<?x5x21xi1>) -> tensor<?x5x21xi1> {
    %0 = pw.expand %arg0, %arg1 : tensor<?x1xi1>, tensor<?x5x21xi1>
    return %0 : tensor<?x5x21xi1>
  }
  func.func @unexpand98(%arg0: tensor<3x5x21xf32>, %arg1: tensor<5x1xf32>) -> tensor<5x1xf32> {
    %0 = pw.unexpand %arg0, %arg1 : tensor<3x5x21xf32>, tensor<5x1xf32>
    return %0 : tensor<5x1xf32>
  }
  func.func @conform99(%arg0: tensor<?x21xbf16>, %arg1: tensor<?x21xbf16>) -> tensor<?x21xbf16> {
    %0 = pw.conform %arg0, %arg1 : tensor<?x21xbf16>
    return %0 : tensor<?x21xbf16>
  }
  func.func @align100(%arg0: tensor<3xf32>, %arg1: tensor<2x3x4x5xf32>) -> tensor<1x3x1x1xf32> {
    %0 = pw.align %arg0, %arg1 axis_name "C" : tensor<3xf32>, tensor<2x3x4x5xf32>
    return %0 : tensor<1x3x1x1xf32>
  }
  func.func @align101(%arg0: tensor<?x4xf64>, %arg1: tensor<?x3x4xf64>) -> tensor<?x3x4xf64> {
    %0 = pw.align %arg0, %arg1 : tensor<?x4xf64>, tensor<?x3x4xf64> -> tensor<?x3x4xf64>
    return %0 : tensor<?x3x4xf64>
  }
  func.func @reshape102(%arg0: tensor<6x35xi32>) -> tensor<3x7x10xi32> {
    %0 = pw.reshape %arg0 : tensor<6x35xi32> -> tensor<3x7x10xi32>
    return %0 : tensor<3x7x10xi32>
  }
  func.func @transpose103(%arg0: tensor<?x18x35xi64>) -> tensor<?x3x18xi64> {
    %0 = pw.transpose %arg0 permutation [-1, 0, 1] : tensor<?x18x35xi64> -> tensor<?x3x18xi64>
    return %0 : tensor<?x3x18xi64>
  }
  func.func @slice104(%arg0: tensor<5x40xi1>) -> tensor<5x19xi1> {
    %0 = pw.slice %arg0 axis 1 start 3 stop 22 : tensor<5x40xi1>
    return %0 : tensor<5x19xi1>
  }
  func.func @slice105(%arg0: tensor<?x40xf16>) -> tensor<?x7xf16> {
    %0 = pw.slice %arg0 axis -1 start -9 stop -2 : tensor<?x40xf16>
    return %0 : tensor<?x7xf16>
  }
  func.func @concat106(%arg0: tensor<5x3xbf16>, %arg1: tensor<5x18xbf16>, %arg2: tensor<5x1xbf16>) -> tensor<5x22xbf16> {
    %0 = pw.concat %arg0, %arg1, %arg2 axis 1 : tensor<5x3xbf16>, tensor<5x18xbf16>, tensor<5x1xbf16>
    return %0 : tensor<5x22xbf16>
  }
  func.func @tril107(%arg0: tensor<?x7x19xf32>) -> tensor<?x7x19xf32> {
    %0 = pw.tril %arg0 diagonal 1 : tensor<?x7x19xf32>
    return %0 : tensor<?x7x19xf32>
  }
  func.func @triu108(%arg0: tensor<19x7xf64>) -> tensor<19x7xf64> {
    %0 = pw.triu %arg0 diagonal -2 : tensor<19x7xf64>
    return %0 : tensor<19x7xf64>
  }
  func.func @zeros109(%arg0: tensor<?x21xbf16>) -> tensor<?x21xbf16> {
    %0 = pw.constant -12345678901 : i64
    %1 = pw.zeros : tensor<5x21xbf16>
    %2 = pw.add %arg0, %1 : tensor<?x21xbf16>, tensor<5x21xbf16> -> tensor<?x21xbf16>
    return %2 : tensor<?x21xbf16>
  }
  func.func @ones110(%arg0: tensor<5x21xf32>) -> tensor<5x21xf32> {
    %0 = pw.constant -12345678901 : i64
    %1 = pw.ones : tensor<5x21xf32>
    %2 = pw.add %arg0, %1 : tensor<5x21xf32>
    return %2 : tensor<5x21xf32>
  }
  func.func @eye111(%arg0: tensor<?x21xf64>) -> tensor<?x21xf64> {
    %0 = pw.constant -12345678901 : i64
    %1 = pw.eye : tensor<5x21xf64>
    %2 = pw.add %arg0, %1 : tensor<?x21xf64>, tensor<5x21xf64> -> tensor<?x21xf64>
    return %2 : tensor<?x21xf64>
  }
  func.func @iota112(%arg0: tensor<5x21xi32>) -> tensor<5x21xi32> {
    %0 = pw.constant -12345678901 : i64
    %1 = pw.iota axis -1 : tensor<5x21xi32>
    %2 = pw.add %arg0, %1 : tensor<5x21xi32>
    return %2 : tensor<5x21xi32>
  }
  func.func @rand113(%arg0: tensor<?x21xbf16>) -> tensor<?x21xbf16> {
    %0 = pw.constant -12345678901 : i64
    %1 = pw.rand %0 : tensor<i64> -> tensor<5x21xbf16>
    %2 = pw.add %arg0, %1 : tensor<?x21xbf16>, tensor<5x21xbf16> -> tensor<?x21xbf16>
    return %2 : tensor<?x21xbf16>
  }
  func.func @randn114(%arg0: tensor<5x21xf32>) -> tensor<5x21xf32> {
    %0 = pw.constant -12345678901 : i64
    %1 = pw.randn %0 : tensor<i64> -> tensor<5x21xf32>
    %2 = pw.add %arg0, %1 : tensor<5x21xf32>
    return %2 : tensor<5x21xf32>
  }
  func.func @mm115(%arg0: tensor<?x9xbf16>, %arg1: tensor<?x21xbf16>) -> tensor<?x21xbf16> {
    %0 = pw.mm %arg0, %arg1 : tensor<?x9xbf16>, tensor<?x21xbf16>
    return %0 : tensor<?x21xbf16>
  }
  func.func @mv116(%arg0: tensor<7x9xf32>, %arg1: tensor<9xf32>) -> tensor<7xf32> {
    %0 = pw.mv %arg0, %arg1 : tensor<7x9xf32>, tensor<9xf32>
    return %0 : tensor<7xf32>
  }
  func.func @bmm117(%arg0: tensor<?x7x9xf64>, %arg1: tensor<?x9x21xf64>) -> tensor<?x7x21xf64> {
    %0 = pw.bmm %arg0, %arg1 : tensor<?x7x9xf64>, tensor<?x9x21xf64>
    return %0 : tensor<?x7x21xf64>
  }
  func.func @ger118(%arg0: tensor<7xi32>, %arg1: tensor<21xi32>) -> tensor<7x21xi32> {
    %0 = pw.ger %arg0, %arg1 : tensor<7xi32>, tensor<21xi32>
    return %0 : tensor<7x21xi32>
  }
  func.func @addmm119(%arg0: tensor<?xi64>, %arg1: tensor<?x9xi64>, %arg2: tensor<?x21xi64>, %arg3: tensor<i64>, %arg4: tensor<i64>) -> tensor<?x21xi64> {
    %0 = pw.addmm %arg0, %arg1, %arg2, %arg3, %arg4 : tensor<?xi64>, tensor<?x9xi64>, tensor<?x21xi64>, tensor<i64>, tensor<i64>
    return %0 : tensor<?x21xi64>
  }
  func.func @addmv120(%arg0: tensor<7xf16>, %arg1: tensor<7x9xf16>, %arg2: tensor<9xf16>, %arg3: tensor<f16>, %arg4: tensor<f16>) -> tensor<7xf16> {
    %0 = pw.addmv %arg0, %arg1, %arg2, %arg3, %arg4 : tensor<7xf16>, tensor<7x9xf16>, tensor<9xf16>, tensor<f16>, tensor<f16>
    return %0 : tensor<7xf16>
  }
  func.func @addr121(%arg0: tensor<?x21xbf16>, %arg1: tensor<?xbf16>, %arg2: tensor<?xbf16>, %arg3: tensor<bf16>, %arg4: tensor<bf16>) -> tensor<?x21xbf16> {
    %0 = pw.addr %arg0, %arg1, %arg2, %arg3, %arg4 : tensor<?x21xbf16>, tensor<?xbf16>, tensor<?xbf16>, tensor<bf16>, tensor<bf16> -> tensor<?x21xbf16>
    return %0 : tensor<?x21xbf16>
  }
  func.func @addbmm122(%arg0: tensor<7x1xf32>, %arg1: tensor<2x7x9xf32>, %arg2: tensor<2x9x21xf32>, %arg3: tensor<f32>, %arg4: tensor<f32>) -> tensor<7x21xf32> {
    %0 = pw.addbmm %arg0, %arg1, %arg2, %arg3, %arg4 : tensor<7x1xf32>, tensor<2x7x9xf32>, tensor<2x9x21xf32>, tensor<f32>, tensor<f32>
    return %0 : tensor<7x21xf32>
  }
  func.func @baddbmm123(%arg0: tensor<?x1x21xf64>, %arg1: tensor<?x7x9xf64>, %arg2: tensor<?x9x21xf64>, %arg3: tensor<f64>, %arg4: tensor<f64>) -> tensor<?x7x21xf64> {
    %0 = pw.baddbmm %arg0, %arg1, %arg2, %arg3, %arg4 : tensor<?x1x21xf64>, tensor<?x7x9xf64>, tensor<?x9x21xf64>, tensor<f64>, tensor<f64>
    return %0 : tensor<?x7x21xf64>
  }
  func.func private @f124(%arg0: tensor<3xf32>) -> tensor<3xf32> {
    %0 = pw.tanh %arg0 : tensor<3xf32>
    return %0 : tensor<3xf32>
  }
  func.func @vjp(%arg0: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
    %0 = pw.tanh %arg0 : tensor<3xf32>
    %1 = pw.stop_gradient %0 : tensor<3xf32>
    %2 = pw.cos %1 : tensor<3xf32>
    %3:2 = pw.vjp @f124(%arg0, %2) wrt [0] : (tensor<3xf32>, tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
    return %3#0, %3#1 : tensor<3xf32>, tensor<3xf32>
  }
  func.func private @f126(%arg0: tensor<3xf32>) -> tensor<3xf32> {
    %0 = pw.tanh %arg0 : tensor<3xf32>
    return %0 : tensor<3xf32>
  }
  func.func @jvp(%arg0: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
    %0 = pw.stop_gradient %arg0 : tensor<3xf32>
    %1 = pw.cos %0 : tensor<3xf32>
    %2:2 = pw.jvp @f126(%arg0, %1) wrt [0] : (tensor<3xf32>, tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)
    return %2#0, %2#1 : tensor<3xf32>, tensor<3xf32>
  }
  func.func private @f128(%arg0: tensor<3xf32>) -> tensor<f32> {
    %0 = pw.tanh %arg0 : tensor<3xf32>
    %1 = pw.sin %0 : tensor<3xf32>
    %2 = pw.sum %1 axes [0] : tensor<3xf32>
    %3 = pw.constant 2.82842708 : f32
    %4 = pw.div %2, %3 : tensor<f32>
    %5 = pw.constant 0.000000e+00 : f32
    %6 = pw.add %5, %4 : tensor<f32>
    return %6 : tensor<f32>
  }
  func.func @grad(%arg0: tensor<3xf32>) -> (tensor<f32>, tensor<3xf32>) {
    %0:2 = pw.grad @f128(%arg0) wrt [0] : (tensor<3xf32>) -> (tensor<f32>, tensor<3xf32>)
    return %0#0, %0#1 : tensor<f32>, tensor<3xf32>
  }
  func.func private @rule(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<3xf32> {
    return %arg1 : tensor<3xf32>
  }
  func.func @marked(%arg0: tensor<3xf32> {pw.inplace = 0 : i64}) -> tensor<3xf32> attributes {pw.custom_vjp = @rule} {
    return %arg0 : tensor<3xf32>
  }
}

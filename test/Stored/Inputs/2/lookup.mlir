module {
  func.func @main(%arg0: tensor<?xf64>, %arg1: tensor<?xi64>) -> tensor<?xf64> {
    %0 = pw.gather %arg0, %arg1 axis 0 batch 0 : tensor<?xf64>, tensor<?xi64>
    %1 = pw.lgamma %0 : tensor<?xf64>
    %2 = pw.zeros : tensor<f64>
    %3 = pw.cumsum %1 axis 0 : tensor<?xf64>
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %3, %c0 : tensor<?xf64>
    %4:2 = pw.scan @pw.body_2(%2) over(%3) steps %dim : (tensor<f64>, tensor<?xf64>, index) -> (tensor<f64>, tensor<?xf64>)
    %5 = pw.constant 1.000000e+00 : f64
    %6 = pw.gt %4#0, %5 : tensor<f64>
    %c64 = arith.constant 64 : index
    %7:2 = pw.while @pw.body_1(%6, %4#0) steps %c64 : (tensor<i1>, tensor<f64>, index) -> (tensor<i1>, tensor<f64>)
    %8 = pw.constant 0.000000e+00 : f64
    %9 = pw.gt %7#1, %8 : tensor<f64>
    %10 = pw.cond %9, @pw.body, @pw.body_0(%arg0, %4#1, %arg1, %7#1) : (tensor<i1>, tensor<?xf64>, tensor<?xf64>, tensor<?xi64>, tensor<f64>) -> tensor<?xf64>
    return %10 : tensor<?xf64>
  }
  func.func private @pw.body(%arg0: tensor<?xf64>, %arg1: tensor<?xf64>, %arg2: tensor<?xi64>, %arg3: tensor<f64>) -> tensor<?xf64> {
    %0 = pw.scatter_add %arg0, %arg1, %arg2 axis 0 batch 0 : tensor<?xf64>, tensor<?xf64>, tensor<?xi64>
    %1 = pw.mul %0, %arg3 : tensor<?xf64>, tensor<f64>
    return %1 : tensor<?xf64>
  }
  func.func private @pw.body_0(%arg0: tensor<?xf64>, %arg1: tensor<?xf64>, %arg2: tensor<?xi64>, %arg3: tensor<f64>) -> tensor<?xf64> {
    %0 = pw.neg %arg0 : tensor<?xf64>
    return %0 : tensor<?xf64>
  }
  func.func private @pw.body_1(%arg0: tensor<i1>, %arg1: tensor<f64>) -> (tensor<i1>, tensor<f64>) {
    %0 = pw.constant 2.000000e+00 : f64
    %1 = pw.constant 1.000000e+00 : f64
    %2 = pw.div %arg1, %0 : tensor<f64>
    %3 = pw.gt %2, %1 : tensor<f64>
    return %3, %2 : tensor<i1>, tensor<f64>
  }
  func.func private @pw.body_2(%arg0: tensor<f64>, %arg1: tensor<f64>) -> (tensor<f64>, tensor<f64>) {
    %0 = pw.constant 2.000000e+00 : f64
    %1 = pw.div %arg0, %0 : tensor<f64>
    %2 = pw.add %1, %arg1 : tensor<f64>
    return %2, %arg0 : tensor<f64>, tensor<f64>
  }
}


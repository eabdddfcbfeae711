// A bias and the tanh form of GELU, as after a transformer's first dense layer.
// Add --grad 0,1 for its gradients; @backward takes a cotangent instead.
//
// RUN: pw-run %s --input 1x3xf32=-1,0,2 --input 3xf32=0,0.5,0 --grad 0,1 \
// RUN:   --expect 1x3xf32=-0.15880801,0.34571401,1.9545977 \
// RUN:   --expect 1x3xf32=-0.08296408,0.8673699,1.0860993 \
// RUN:   --expect 3xf32=-0.08296408,0.8673699,1.0860993
// RUN: pw-run %s --input 37x130xf32=randn --input 130xf32=randn --check-grad

func.func @main(%x: tensor<?x?xf32>, %bias: tensor<?xf32>) -> tensor<?x?xf32> {
  %half = pw.constant 0.5 : f32
  %one = pw.constant 1.0 : f32
  %cubic = pw.constant 0.044715 : f32
  %root = pw.constant 0.7978845608 : f32  // sqrt(2 / pi)

  %z = pw.add %x, %bias : tensor<?x?xf32>, tensor<?xf32>
  %square = pw.sqr %z : tensor<?x?xf32>
  %sum = pw.addcmul %z, %square, %z, %cubic
      : tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<f32>
  %angle = pw.mul %sum, %root : tensor<?x?xf32>, tensor<f32>
  %tanh = pw.tanh %angle : tensor<?x?xf32>
  %gate = pw.add %tanh, %one : tensor<?x?xf32>, tensor<f32>
  %halved = pw.mul %z, %half : tensor<?x?xf32>, tensor<f32>
  %y = pw.mul %halved, %gate : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

func.func @backward(%x: tensor<?x?xf32>, %bias: tensor<?xf32>, %dy: tensor<?x?xf32>)
    -> (tensor<?x?xf32>, tensor<?xf32>) {
  %y, %dx, %dbias = pw.vjp @main(%x, %bias, %dy) wrt [0, 1]
      : (tensor<?x?xf32>, tensor<?xf32>, tensor<?x?xf32>)
      -> (tensor<?x?xf32>, tensor<?x?xf32>, tensor<?xf32>)
  return %dx, %dbias : tensor<?x?xf32>, tensor<?xf32>
}

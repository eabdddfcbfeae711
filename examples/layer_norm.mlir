// Layer normalisation. With its gradients it makes one trip through memory, and a
// small second kernel merges the partial sums for the scale and shift.
//
// RUN: pw-run %s --input 1x4xf32=1,2,3,6 --input 4xf32=1,1,1,2 --input 4xf32=0,0,5,0 \
// RUN:   --expect 1x4xf32=-1.0690434,-0.5345217,5,3.2071303
// RUN: pw-run %s --input 20x70xf32=randn --input 70xf32=randn --input 70xf32=randn --check-grad
// RUN: pw-run %s --grad 0,1,2 --explain | FileCheck %s
// CHECK: kernel 2:
// CHECK: merges the chunks' partial results
// CHECK-NOT: kernel 3

!x = tensor<?x?xf32>
!rows = tensor<?x1xf32>

func.func @main(%x: !x, %scale: tensor<?xf32>, %shift: tensor<?xf32>) -> !x {
  %epsilon = pw.constant 1.0e-5 : f32
  %mean = pw.mean %x axes [-1] keep_dims : !x
  %centred = pw.sub %x, %mean : !x, !rows
  %square = pw.sqr %centred : !x
  %variance = pw.mean %square axes [-1] keep_dims : !x
  %padded = pw.add %variance, %epsilon : !rows, tensor<f32>
  %inverse = pw.rsqrt %padded : !rows
  %normal = pw.mul %centred, %inverse : !x, !rows
  %y = pw.axpy %shift, %normal, %scale : tensor<?xf32>, !x, tensor<?xf32>
  return %y : !x
}

// Divides each channel of a batch of images by its own scale. The scale's gradient
// is summed over the other axes in the same pass.
//
// RUN: pw-run %s --input 1x2x1x2xf32=1,2,3,4 --input 2xf32=2,4 --grad 1 \
// RUN:   --expect 1x2x1x2xf32=0.5,1,0.75,1 --expect 2xf32=-0.75,-0.4375
// RUN: pw-run %s --input 4x3x9x9xf32=randn --input 3xf32=0.5,1,2 --check-grad

func.func @main(%images: tensor<?x?x?x?xf32>, %scale: tensor<?xf32>) -> tensor<?x?x?x?xf32> {
  %aligned = pw.align %scale, %images axis_name "C" : tensor<?xf32>, tensor<?x?x?x?xf32>
  %y = pw.div %images, %aligned : tensor<?x?x?x?xf32>, tensor<1x?x1x1xf32>
  return %y : tensor<?x?x?x?xf32>
}

// RUN: pw-run %s --entry products --target cuda --emit kernel | FileCheck %s --check-prefix PRODUCTS
// RUN: pw-run %s --entry lookup --emit kernel | FileCheck %s --check-prefix LOOKUP

// Two products read the value, one of them transposed. It is stored once, though a reshape splits its rows.
// PRODUCTS-COUNT-3: kernel.fused
// PRODUCTS-NOT: kernel.fused
func.func @products(%x: tensor<2048x1024xf32>, %b: tensor<4x1x1024xf32>, %w: tensor<1024x512xf32>, %v: tensor<2048x512xf32>)
    -> (tensor<2048x512xf32>, tensor<1024x512xf32>) {
  %e = pw.exp %x : tensor<2048x1024xf32>
  %split = pw.reshape %e : tensor<2048x1024xf32> -> tensor<4x512x1024xf32>
  %d = pw.sub %split, %b : tensor<4x512x1024xf32>, tensor<4x1x1024xf32>
  %rows = pw.reshape %d : tensor<4x512x1024xf32> -> tensor<2048x1024xf32>
  %y = pw.contract %rows, %w subscripts "ab,bc->ac" : tensor<2048x1024xf32>, tensor<1024x512xf32>
  %z = pw.contract %rows, %v subscripts "ba,bc->ac" : tensor<2048x1024xf32>, tensor<2048x512xf32>
  return %y, %z : tensor<2048x512xf32>, tensor<1024x512xf32>
}

// The row's maximum is picked from one number for each row.
// LOOKUP-NOT: memref.alloc(%c4000)
// LOOKUP: kernel.gather
func.func @lookup(%x: tensor<2x4x500xf32>, %b: tensor<2x1x1xf32>, %i: tensor<8x1xi64>) -> tensor<8x1xf32> {
  %scaled = pw.mul %x, %b : tensor<2x4x500xf32>, tensor<2x1x1xf32>
  %top = pw.reduce_max %scaled axes [2] keep_dims : tensor<2x4x500xf32>
  %tops = pw.reshape %top : tensor<2x4x1xf32> -> tensor<8x1xf32>
  %rows = pw.reshape %x : tensor<2x4x500xf32> -> tensor<8x500xf32>
  %y = pw.sub %rows, %tops : tensor<8x500xf32>, tensor<8x1xf32>
  %picked = pw.gather %y, %i axis 1 batch 1 : tensor<8x500xf32>, tensor<8x1xi64>
  return %picked : tensor<8x1xf32>
}

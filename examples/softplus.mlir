// The program of docs/tutorial.md.
//
// RUN: pw-run %s --input 1x2xf32=0,1 --input 2xf32=0,-1 --expect 1x2xf32=0.6931472

func.func @main(%x: tensor<?x?xf32>, %bias: tensor<?xf32>) -> tensor<?x?xf32> {
  %z = pw.add %x, %bias : tensor<?x?xf32>, tensor<?xf32>
  %y = pw.softplus %z : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

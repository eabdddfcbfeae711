func.func @main(%x: tensor<?x?xf32>, %scale: tensor<?xf32>) -> tensor<?x?xf32> {
  %y = pw.mul %x, %scale : tensor<?x?xf32>, tensor<?xf32>
  return %y : tensor<?x?xf32>
}

func.func @step(%weight: tensor<?xf64> {pw.inplace = 0}, %change: tensor<?xf64>) -> tensor<?xf64> {
  %new = pw.sub %weight, %change : tensor<?xf64>
  return %new : tensor<?xf64>
}

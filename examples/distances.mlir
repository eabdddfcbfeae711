// The distance of each point from the origin. At the origin itself, this formula has no derivative.
//
// RUN: pw-run %s --input 2x2xf32=3,4,0,0 --expect 2xf32=5,0

func.func @main(%points: tensor<?x2xf32>) -> tensor<?xf32> {
  %squares = pw.sqr %points : tensor<?x2xf32>
  %sums = pw.sum %squares axes [1] : tensor<?x2xf32>
  %distances = pw.sqrt %sums : tensor<?xf32>
  return %distances : tensor<?xf32>
}

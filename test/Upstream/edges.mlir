// DEFINE: %{run} = pw-run %s --entry

// The counter would wrap after its last step.
// RUN: %{run} steps --input i32=0 --input i32=2000000000 --input i32=1500000000 --expect i64=2
func.func @steps(%from: i32, %to: i32, %step: i32) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %count = scf.for %i = %from to %to step %step iter_args(%sum = %zero) -> i64 : i32 {
    %next = arith.addi %sum, %one : i64
    scf.yield %next : i64
  }
  return %count : i64
}

// RUN: %{run} power --input 3xf64=0,-0,-2 --input 3xi32=1,1,3 --grad 0 --expect 3xf64=0,0,-8 --expect 3xf64=1,1,12
func.func @power(%x: tensor<3xf64>, %n: tensor<3xi32>) -> tensor<3xf64> {
  %y = math.fpowi %x, %n : tensor<3xf64>, tensor<3xi32>
  return %y : tensor<3xf64>
}

// RUN: %{run} greatest --input 2x0xf64=0 --input 2xf64=5,-1 --expect 2xf64=5,-1
// RUN: %{run} greatest --input 2x2xf64=1,2,3,4 --input 2xf64=5,-1 --expect 2xf64=5,4
func.func @greatest(%x: tensor<?x?xf64>, %start: tensor<?xf64>) -> tensor<?xf64> {
  %y = linalg.reduce { arith.maximumf } ins(%x : tensor<?x?xf64>) outs(%start : tensor<?xf64>) dimensions = [1]
  return %y : tensor<?xf64>
}

// RUN: %{run} size --input 7xf32=0 --expect i64=7
func.func @size(%x: tensor<?xf32>) -> index {
  %zero = arith.constant 0 : index
  %size = tensor.dim %x, %zero : tensor<?xf32>
  return %size : index
}

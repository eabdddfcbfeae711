// test/Property/test_upstream.py holds the values against stock MLIR.
//
// RUN: pw-opt %s --pw-from-upstream --cse | FileCheck %s --implicit-check-not linalg. --implicit-check-not scf.

// CHECK-LABEL: @product
// CHECK: pw.contract %arg0, %{{.*}} subscripts "ac,bc->ab"
func.func @product(%a: tensor<?x8xf32>, %b: tensor<8x4xf32>, %c: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %y = linalg.matmul ins(%a, %b : tensor<?x8xf32>, tensor<8x4xf32>) outs(%c : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// CHECK-LABEL: @mixed
// CHECK: %[[E:.*]] = pw.exp %arg0
// CHECK: %[[S:.*]] = pw.softplus %[[E]]
// CHECK: pw.softmax %[[S]] axes [0]
func.func @mixed(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = math.exp %x : tensor<4xf32>
  %s = pw.softplus %e : tensor<4xf32>
  %y = linalg.softmax dimension(0) ins(%s : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @scalars(%arg0: tensor<f32>, %arg1: tensor<i64>) -> tensor<f32>
// CHECK: pw.while
func.func @scalars(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> f32 {
    %next = math.cos %a : f32
    scf.yield %next : f32
  }
  return %y : f32
}

// CHECK-LABEL: @counted
// CHECK: pw.scan
func.func @counted(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<?xf32> {
    %next = math.cos %a : tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @weights
// CHECK: pw.constant dense<[1.000000e+00, 2.000000e+00]>
func.func @weights() -> tensor<2xf32> {
  %w = arith.constant dense_resource<stored> : tensor<2xf32>
  return %w : tensor<2xf32>
}

// A function of pw's own ops and sizes stays as it is, and so does one that nothing reaches.
// CHECK-LABEL: @own
// CHECK-NEXT: arith.constant dense<1.000000e+00>
// CHECK-LABEL: @unreached
// CHECK-NEXT: math.ctlz
func.func @own() -> tensor<2xf32> {
  %ones = arith.constant dense<1.0> : tensor<2xf32>
  return %ones : tensor<2xf32>
}
func.func private @unreached(%x: i8) -> i8 {
  %y = math.ctlz %x : i8
  return %y : i8
}

{-# dialect_resources: { builtin: { stored: "0x040000000000803F00000040" } } #-}

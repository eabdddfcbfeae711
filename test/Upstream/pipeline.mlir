// test/Property/test_upstream.py runs such output.
//
// RUN: pw-opt %s --pw-upstream-pipeline | mlir-opt | FileCheck %s --implicit-check-not kernel. --implicit-check-not pw.inplace
// RUN: pw-opt %s --pw-upstream-pipeline=expand-math | mlir-opt | FileCheck %s --check-prefix OWN --implicit-check-not math.exp
// RUN: not pw-opt %s --pw-to-upstream 2>&1 | FileCheck %s --check-prefix EARLY
// EARLY: 'pw.exp' op has no form in upstream's dialects

// CHECK-LABEL: @main(%arg0: tensor<?x4xf32>, %arg1: tensor<?xi64>) -> tensor<?x4xf32>
// CHECK: cf.assert
// CHECK: math.exp
// CHECK: cf.assert %{{.*}}, "{{.*}}index ? is out of range
// CHECK: scf.for
// CHECK: tensor.insert
// OWN: math.fma
func.func @main(%x: tensor<?x4xf32> {pw.inplace = 0}, %ids: tensor<?xi64>) -> tensor<?x4xf32> {
  %e = pw.exp %x : tensor<?x4xf32>
  %y = pw.scatter_add %x, %e, %ids : tensor<?x4xf32>, tensor<?x4xf32>, tensor<?xi64>
  return %y : tensor<?x4xf32>
}

// The math dialect has no such function.
// CHECK-LABEL: @own
// CHECK: arith.divf
func.func @own(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = pw.sigmoid %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

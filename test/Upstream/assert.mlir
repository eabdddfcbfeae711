// RUN: pw-run %s --input 2xf32=1,4 --expect 2xf32=1,2
// RUN: not pw-run %s --input 2xf32=1,-4 2>&1 | FileCheck %s
// RUN: not pw-run %s --input 2xf32=1,-4 --target reference 2>&1 | FileCheck %s

func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %zero = arith.constant 0.0 : f32
  %y = linalg.map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) (%a: f32, %old: f32) {
    %fits = arith.cmpf oge, %a, %zero : f32
    // CHECK: assert.mlir:[[@LINE+1]]:5: {{.*}}out of range
    cf.assert %fits, "negative"
    %root = math.sqrt %a : f32
    linalg.yield %root : f32
  }
  return %y : tensor<?xf32>
}

// RUN: pw-opt %s --pw-cpu-lower-vectors | FileCheck %s
// RUN: pw-opt %s --pw-cpu-lower-vectors=x86=false | FileCheck %s --check-prefix ARM

func.func private @slow(f32) -> f32

// CHECK-LABEL: @rare
// CHECK: vector.reduction <or>
// CHECK: llvm.intr.expect
// CHECK: scf.if
// CHECK-NEXT: call @slow.x8
func.func @rare(%odd: vector<8xi1>, %x: vector<8xf32>) -> vector<8xf32> {
  %y = kernel.rarely %odd @slow(%x) else %x : (vector<8xi1>, vector<8xf32>, vector<8xf32>) -> vector<8xf32>
  return %y : vector<8xf32>
}

// CHECK-LABEL: @two_registers
// CHECK-COUNT-2: llvm.call_intrinsic "llvm.x86.avx512.mask.scalef.pd.512"
func.func @two_registers(%x: vector<16xf64>) -> vector<16xf64> {
  %y = kernel.avx512 scale(%x, %x) : vector<16xf64>
  return %y : vector<16xf64>
}

// CHECK-LABEL: @minimum
// CHECK-COUNT-2: arith.select
// CHECK: arith.ori
// ARM: arith.minimumf
func.func @minimum(%a: f32, %b: f32) -> f32 {
  %y = arith.minimumf %a, %b : f32
  return %y : f32
}

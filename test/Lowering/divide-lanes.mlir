// RUN: pw-opt %s --pw-to-llvm | FileCheck %s

// A guarded division of whole vectors trapped with AVX-512. A constant divisor needs no guard.
// CHECK-LABEL: @lanes
// CHECK: %[[OWN:.*]] = llvm.freeze
// CHECK: %[[SAFE:.*]] = llvm.select %{{.*}}, %{{.*}}, %[[OWN]] : i1, i64
// CHECK: llvm.srem %{{.*}}, %[[SAFE]] : i64
// CHECK: llvm.srem {{.*}} : i64
// CHECK: llvm.sdiv {{.*}} : vector<2xi64>
func.func @lanes(%a: vector<2xi64>, %b: vector<2xi64>) -> vector<2xi64> {
  %three = arith.constant dense<3> : vector<2xi64>
  %rest = arith.remsi %a, %b : vector<2xi64>
  %third = arith.divsi %rest, %three : vector<2xi64>
  return %third : vector<2xi64>
}

// RUN: pw-opt %s --split-input-file --pw-cpu-lower-vectors | FileCheck %s

// The copies of a vector share a branch. The slow path runs on whole vectors, and its scalar form goes.
// CHECK-NOT: func.func private @slow(
// CHECK-LABEL: @copies
// CHECK: arith.ori
// CHECK: vector.reduction <or>
// CHECK: llvm.intr.expect
// CHECK: scf.if
// CHECK-COUNT-2: call @slow.x4
// CHECK-NOT: scf.if
// CHECK: func.func private @slow.x4
// CHECK: arith.constant dense<2.0{{.*}}> : vector<4xf64>
// CHECK: arith.mulf {{.*}} : vector<4xf64>
// CHECK: arith.select
func.func private @slow(%x: f64) -> f64 {
  %two = arith.constant 2.0 : f64
  %y = arith.mulf %x, %two : f64
  return %y : f64
}
!lanes = vector<4xf64>
!mask = vector<4xi1>
func.func @copies(%p: !mask, %q: !mask, %x: !lanes, %y: !lanes) -> (!lanes, !lanes) {
  %a = kernel.rarely %p @slow(%x) else %x : (!mask, !lanes, !lanes) -> !lanes
  %b = kernel.rarely %q @slow(%y) else %y : (!mask, !lanes, !lanes) -> !lanes
  return %a, %b : !lanes, !lanes
}

// -----

// One that needs its neighbour's result has a branch of its own, and a scalar calls the function itself.
// CHECK: func.func private @slow(
// CHECK-LABEL: @in_turn
// CHECK-COUNT-3: llvm.intr.expect
// CHECK: call @slow(
func.func private @slow(%x: f64) -> f64 {
  %y = arith.negf %x : f64
  return %y : f64
}
!lanes = vector<4xf64>
!mask = vector<4xi1>
func.func @in_turn(%p: !mask, %x: !lanes, %q: i1, %y: f64) -> (!lanes, f64) {
  %a = kernel.rarely %p @slow(%x) else %x : (!mask, !lanes, !lanes) -> !lanes
  %b = kernel.rarely %p @slow(%a) else %a : (!mask, !lanes, !lanes) -> !lanes
  %c = kernel.rarely %q @slow(%y) else %y : (i1, f64, f64) -> f64
  return %b, %c : !lanes, f64
}

// -----

// A loop starts in the rare lanes, and runs until the last of them ends.
// CHECK: func.func private @halve.x4(%[[RARE:[^:]*]]: vector<4xi1>, %[[X:[^:]*]]:
// CHECK: scf.while (%{{.*}} = %[[X]], %[[LIVE:.*]] = %[[RARE]])
// CHECK: %[[STILL:.*]] = arith.select %[[LIVE]],
// CHECK: vector.reduction <or>, %[[STILL]]
// CHECK: arith.divf
// CHECK-NEXT: arith.select
func.func private @halve(%x: f64) -> f64 {
  %two = arith.constant 2.0 : f64
  %y = scf.while (%now = %x) : (f64) -> f64 {
    %large = arith.cmpf ogt, %now, %two : f64
    scf.condition(%large) %now : f64
  } do {
  ^bb0(%now: f64):
    %half = arith.divf %now, %two : f64
    scf.yield %half : f64
  }
  return %y : f64
}
func.func @loop(%p: vector<4xi1>, %x: vector<4xf64>) -> vector<4xf64> {
  %y = kernel.rarely %p @halve(%x) else %x : (vector<4xi1>, vector<4xf64>, vector<4xf64>) -> vector<4xf64>
  return %y : vector<4xf64>
}

// -----

// What could trap in an idle lane runs lane by lane.
// CHECK: func.func private @rest.x4
// CHECK: scf.for
// CHECK: call @rest(
func.func private @rest(%x: i64) -> i64 {
  %seven = arith.constant 7 : i64
  %y = arith.remui %seven, %x : i64
  return %y : i64
}
func.func @traps(%p: vector<4xi1>, %x: vector<4xi64>) -> vector<4xi64> {
  %y = kernel.rarely %p @rest(%x) else %x : (vector<4xi1>, vector<4xi64>, vector<4xi64>) -> vector<4xi64>
  return %y : vector<4xi64>
}

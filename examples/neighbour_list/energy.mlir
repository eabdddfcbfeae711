// The Lennard-Jones energy of atoms in a periodic box, over a list of pairs. Its gradient by the positions is minus the
// forces: the gathers become scatters. simulate.c moves the atoms with it.
//
// Two atoms that are 1 apart, through the wall of the box.
// RUN: pw-run %s --input 2x3xf64=0,0,0,9,0,0 --input 1xi32=0 --input 1xi32=1 --input f64=10 --grad 0 \
// RUN:   --expect f64=0.016316891136 --expect 2x3xf64=-24,0,0,24,0,0
//
// RUN: rm -rf %t && mkdir %t && pw-compile %s --grad 0 -o %t/libatoms.a
// RUN: cc -O2 -Wall -Werror %S/simulate.c -I%t %t/libatoms.a -lm -o %t/simulate
// RUN: %t/simulate | FileCheck %s
// CHECK: 500 atoms, {{[0-9]+}} pairs
// CHECK: step 0: potential -6.33
// CHECK: step 200:
// CHECK: the energy stayed within 0.0{{[0-4][0-9]}}%
// CHECK: the momentum stayed within 0.000000000
// CHECK: status 2: {{.*}}energy.mlir:{{.*}}index 500 is out of range for axis 0 of size 500

!scalar = tensor<f64>
!points = tensor<?x3xf64>
!atoms = tensor<?xi32>
!pairs = tensor<?xf64>

// 4 (r⁻¹² - r⁻⁶), of r².
func.func private @potential(%square: !pairs) -> !pairs {
  %one = pw.constant 1.0 : f64
  %four = pw.constant 4.0 : f64
  %second = pw.reciprocal %square : !pairs
  %fourth = pw.sqr %second : !pairs
  %sixth = pw.mul %fourth, %second : !pairs
  %less = pw.sub %sixth, %one : !pairs, !scalar
  %both = pw.mul %sixth, %less : !pairs
  %energy = pw.mul %both, %four : !pairs, !scalar
  return %energy : !pairs
}

func.func @energy(%positions: !points, %first: !atoms, %second: !atoms, %box: !scalar) -> !scalar {
  %a = pw.gather %positions, %first : !points, !atoms
  %b = pw.gather %positions, %second : !points, !atoms
  %apart = pw.sub %a, %b : !points

  // To the nearest image of the second atom.
  %boxes = pw.div %apart, %box : !points, !scalar
  %whole = pw.roundeven %boxes : !points
  %shift = pw.mul %whole, %box : !points, !scalar
  %nearest = pw.sub %apart, %shift : !points
  %squares = pw.sqr %nearest : !points
  %square = pw.sum %squares axes [1] : !points

  // Cut off at r = 2.5, and raised so that it is 0 from there on.
  %cutoff = pw.constant 6.25 : f64
  %depth = pw.constant 0.016316891136 : f64
  %within = pw.min %square, %cutoff : !pairs, !scalar
  %each = call @potential(%within) : (!pairs) -> !pairs
  %raised = pw.add %each, %depth : !pairs, !scalar
  %total = pw.sum %raised axes [0] : !pairs
  return %total : !scalar
}

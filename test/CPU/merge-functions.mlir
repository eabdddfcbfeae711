// RUN: pw-opt %s --pw-cpu-merge-functions --split-input-file | FileCheck %s

// The two offsets keep their distance, so they share a column of the table.
// CHECK-LABEL: func.func private @first(%arg0: memref<?xi32>, %arg1: index)
// CHECK: memref.get_global @first.numbers
// CHECK-NOT: @second
// CHECK-LABEL: func.func @tabulated
// CHECK: call @first(%arg0, %c0)
// CHECK: call @first(%arg0, %c2)
// CHECK: memref.global "private" constant @first.numbers : memref<4xi64> = dense<[0, 3, 10, 5]>
func.func private @first(%buffer: memref<?xi32>) {
  %from = arith.constant 1 : index
  %to = arith.constant 2 : index
  %factor = arith.constant 3 : i32
  %x = memref.load %buffer[%from] : memref<?xi32>
  %y = arith.muli %x, %factor : i32
  memref.store %y, %buffer[%to] : memref<?xi32>
  return
}

func.func private @second(%buffer: memref<?xi32>) {
  %factor = arith.constant 5 : i32
  %from = arith.constant 11 : index
  %x = memref.load %buffer[%from] : memref<?xi32>
  %y = arith.muli %x, %factor : i32
  %to = arith.constant 12 : index
  memref.store %y, %buffer[%to] : memref<?xi32>
  return
}

func.func @tabulated(%buffer: memref<?xi32>) {
  call @first(%buffer) : (memref<?xi32>) -> ()
  call @second(%buffer) : (memref<?xi32>) -> ()
  return
}

// -----

// A function whose address is taken merges only with its exact copy.
// CHECK-NOT: @copy
// CHECK-LABEL: func.func @addresses
// CHECK-NEXT: constant @one
// CHECK-NEXT: constant @one
// CHECK-NEXT: constant @two
func.func private @one() -> f32 {
  %y = arith.constant 1.0 : f32
  return %y : f32
}

func.func private @copy() -> f32 {
  %y = arith.constant 1.0 : f32
  return %y : f32
}

func.func private @two() -> f32 {
  %y = arith.constant 2.0 : f32
  return %y : f32
}

func.func @addresses() -> (() -> f32, () -> f32, () -> f32) {
  %0 = constant @one : () -> f32
  %1 = constant @copy : () -> f32
  %2 = constant @two : () -> f32
  return %0, %1, %2 : () -> f32, () -> f32, () -> f32
}

// -----

// These differ in the order of their operands, or in an attribute.
// CHECK-LABEL: @less
// CHECK-LABEL: @swapped
// CHECK-LABEL: @greater
func.func private @less(%a: f32, %b: f32) -> i1 {
  %y = arith.cmpf olt, %a, %b : f32
  return %y : i1
}

func.func private @swapped(%a: f32, %b: f32) -> i1 {
  %y = arith.cmpf olt, %b, %a : f32
  return %y : i1
}

func.func private @greater(%a: f32, %b: f32) -> i1 {
  %y = arith.cmpf ogt, %a, %b : f32
  return %y : i1
}

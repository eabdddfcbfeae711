// RUN: pw-opt %s --pw-work-on-tables | FileCheck %s

// Cheap work moves along with costly work, which adds no gather.
// CHECK-LABEL: @costly
// CHECK-NEXT: pw.mul %arg0, %arg2 : tensor<100xf32>
// CHECK-NEXT: pw.exp
// CHECK-NEXT: %[[TABLE:.*]] = pw.neg
// CHECK-NEXT: pw.gather %[[TABLE]]
// CHECK-NEXT: return
func.func @costly(%a: tensor<100xf32>, %i: tensor<5000xi64>, %s: tensor<f32>) -> tensor<5000xf32> {
  %x = pw.gather %a, %i : tensor<100xf32>, tensor<5000xi64>
  %y = pw.mul %x, %s : tensor<5000xf32>, tensor<f32>
  %e = pw.exp %y : tensor<5000xf32>
  %n = pw.neg %e : tensor<5000xf32>
  return %n : tensor<5000xf32>
}

// CHECK-LABEL: @cheap
// CHECK-NEXT: pw.gather
// CHECK-NEXT: pw.neg
func.func @cheap(%a: tensor<100xf32>, %i: tensor<5000xi64>) -> tensor<5000xf32> {
  %x = pw.gather %a, %i : tensor<100xf32>, tensor<5000xi64>
  %y = pw.neg %x : tensor<5000xf32>
  return %y : tensor<5000xf32>
}

// CHECK-LABEL: @long_table
// CHECK-NEXT: pw.gather
// CHECK-NEXT: pw.exp
func.func @long_table(%a: tensor<4000xf32>, %i: tensor<5000xi64>) -> tensor<5000xf32> {
  %x = pw.gather %a, %i : tensor<4000xf32>, tensor<5000xi64>
  %y = pw.exp %x : tensor<5000xf32>
  return %y : tensor<5000xf32>
}

// CHECK-LABEL: @other_indices
// CHECK-COUNT-2: pw.gather %arg0
// CHECK-NEXT: pw.pow
func.func @other_indices(%a: tensor<100xf32>, %i: tensor<5000xi64>, %j: tensor<5000xi64>) -> tensor<5000xf32> {
  %x = pw.gather %a, %i : tensor<100xf32>, tensor<5000xi64>
  %y = pw.gather %a, %j : tensor<100xf32>, tensor<5000xi64>
  %z = pw.pow %x, %y : tensor<5000xf32>, tensor<5000xf32>
  return %z : tensor<5000xf32>
}

// One label from each row is picked from the operands, so nothing else needs the table.
// CHECK-LABEL: @few
// CHECK-NOT: pw.cast %arg0
// CHECK: %[[X:.*]] = pw.gather %arg0, %arg2
// CHECK: pw.cast %[[X]]
// CHECK: pw.expand %arg1
// CHECK: pw.sub {{.*}} : tensor<8x1xf32>
func.func @few(%x: tensor<8x500xbf16>, %shift: tensor<8x1xf32>, %i: tensor<8x1xi64>) -> tensor<8x1xf32> {
  %wide = pw.cast %x : tensor<8x500xbf16> -> tensor<8x500xf32>
  %y = pw.sub %wide, %shift : tensor<8x500xf32>, tensor<8x1xf32>
  %picked = pw.gather %y, %i axis 1 batch 1 : tensor<8x500xf32>, tensor<8x1xi64>
  return %picked : tensor<8x1xf32>
}

// CHECK-LABEL: @reshaped
// CHECK: %[[ROWS:.*]] = pw.reshape %arg0
// CHECK: %[[X:.*]] = pw.gather %[[ROWS]], %arg1
// CHECK: pw.cast %[[X]]
func.func @reshaped(%x: tensor<2x4x500xbf16>, %i: tensor<8x1xi64>) -> tensor<8x1xf32> {
  %wide = pw.cast %x : tensor<2x4x500xbf16> -> tensor<2x4x500xf32>
  %rows = pw.reshape %wide : tensor<2x4x500xf32> -> tensor<8x500xf32>
  %picked = pw.gather %rows, %i axis 1 batch 1 : tensor<8x500xf32>, tensor<8x1xi64>
  return %picked : tensor<8x1xf32>
}

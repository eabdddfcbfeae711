// RUN: pw-opt %s --pw-to-linalg | pw-opt --pw-update-in-place | FileCheck %s

!table = tensor<1000x4xf32>

// CHECK-LABEL: func @row
// CHECK: %[[NEW:.*]] = kernel.scattered set %{{.*}} into %arg0 from[%{{c5.*}}, %{{c0.*}}] at() dims [0, 1]
// CHECK-NOT: tensor.concat
// CHECK: return %[[NEW]]
func.func @row(%x: !table {pw.inplace = 0}, %row: tensor<1x4xf32>) -> !table {
  %before = pw.slice %x axis 0 start 0 stop 5 : !table
  %after = pw.slice %x axis 0 start 6 stop 1000 : !table
  %y = pw.concat %before, %row, %after axis 0 : tensor<5x4xf32>, tensor<1x4xf32>, tensor<994x4xf32>
  return %y : !table
}

// A scatter into some columns becomes one into the whole table.
// CHECK-LABEL: func @columns
// CHECK: kernel.scattered set %{{.*}} into %arg0 from[%{{c0.*}}, %{{c1.*}}] at(%{{.*}}) dims [-1, 0]
// CHECK-NOT: tensor.concat
func.func @columns(%x: !table {pw.inplace = 0}, %part: tensor<3xf32>, %i: tensor<i64>) -> !table {
  %first = pw.slice %x axis 1 start 0 stop 1 : !table
  %rest = pw.slice %x axis 1 start 1 stop 4 : !table
  %new = pw.scatter %rest, %part, %i : tensor<1000x3xf32>, tensor<3xf32>, tensor<i64>
  %y = pw.concat %first, %new axis 1 : tensor<1000x1xf32>, tensor<1000x3xf32>
  return %y : !table
}

// The rows move, so nothing stays in its place.
// CHECK-LABEL: func @shifted
// CHECK: tensor.concat
func.func @shifted(%x: !table {pw.inplace = 0}, %row: tensor<1x4xf32>) -> !table {
  %rest = pw.slice %x axis 0 start 0 stop 999 : !table
  %y = pw.concat %row, %rest axis 0 : tensor<1x4xf32>, tensor<999x4xf32>
  return %y : !table
}

// The result has a buffer of its own.
// CHECK-LABEL: func @copy
// CHECK: tensor.concat
func.func @copy(%x: !table, %row: tensor<1x4xf32>) -> !table {
  %rest = pw.slice %x axis 0 start 1 stop 1000 : !table
  %y = pw.concat %row, %rest axis 0 : tensor<1x4xf32>, tensor<999x4xf32>
  return %y : !table
}

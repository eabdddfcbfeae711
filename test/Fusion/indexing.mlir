// RUN: pw-opt %s --pw-to-linalg --pw-sink-concat --pw-fuse --pw-simplify-scalars | FileCheck %s

!table = tensor<100xf64>
!ids = tensor<50000xi64>
!long = tensor<50000xf64>

// One kernel clears the table. The other reads each index once for the sum and the scatter.
// CHECK-LABEL: @one_pass
// CHECK: kernel.fused [100]
// CHECK: kernel.fused [50000]
// CHECK: kernel.guard {{.*}}indexing.mlir:[[#@LINE+7]]:{{.*}}index {} is out of range for axis 0 of size {}
// CHECK: kernel.gather
// CHECK: kernel.reduce
// CHECK: kernel.scatter add
// CHECK-NOT: kernel.fused
func.func @one_pass(%a: !table, %i: !ids) -> (tensor<f64>, !table) {
  %zeros = pw.zeros : !table
  %x = pw.gather %a, %i : !table, !ids
  %y = pw.sqr %x : !long
  %sum = pw.sum %y axes [0] : !long
  %g = pw.scatter_add %zeros, %y, %i : !table, !long, !ids
  return %sum, %g : tensor<f64>, !table
}

// A view of the table becomes strides.
// CHECK-LABEL: @transposed_table
// CHECK-NOT: memref.alloc
// CHECK: kernel.gather %arg0[0] [0, 100] at
func.func @transposed_table(%a: tensor<8x100xf64>, %i: !ids) -> tensor<50000x8xf64> {
  %t = pw.transpose %a permutation [1, 0] : tensor<8x100xf64>
  %x = pw.gather %t, %i : tensor<100x8xf64>, !ids
  return %x : tensor<50000x8xf64>
}

// The second scatter goes on in the first one's buffer.
// CHECK-LABEL: @chain
// CHECK-NOT: memref.alloc
// CHECK-COUNT-2: kernel.scatter set {{.*}}, %arg3
func.func @chain(%a: !table, %x: !long, %i: !ids) -> !table {
  %once = pw.scatter %a, %x, %i : !table, !long, !ids
  %twice = pw.scatter %once, %x, %i : !table, !long, !ids
  return %twice : !table
}

// Joined columns are scattered one by one, and never stored.
// CHECK-LABEL: @columns
// CHECK-NOT: memref.alloc(%c100000)
// CHECK-COUNT-2: kernel.scatter add
func.func @columns(%a: tensor<100x2xf64>, %x: tensor<50000x1xf64>, %i: !ids) -> tensor<100x2xf64> {
  %y = pw.sqr %x : tensor<50000x1xf64>
  %both = pw.concat %x, %y axis 1 : tensor<50000x1xf64>
  %g = pw.scatter_add %a, %both, %i : tensor<100x2xf64>, tensor<50000x2xf64>, !ids
  return %g : tensor<100x2xf64>
}

// CHECK-LABEL: @many_rows
// CHECK: kernel.math exp
// CHECK-NEXT: kernel.running add
// CHECK-NEXT: kernel.math log
func.func @many_rows(%x: tensor<64x500xf64>) -> tensor<64x500xf64> {
  %e = pw.exp %x : tensor<64x500xf64>
  %sums = pw.cumsum %e axis 1 : tensor<64x500xf64>
  %y = pw.log %sums : tensor<64x500xf64>
  return %y : tensor<64x500xf64>
}

// One thread runs along a single row, so the work after it stays out.
// CHECK-LABEL: @one_row
// CHECK: kernel.running add
// CHECK: kernel.fused
// CHECK: kernel.math log
func.func @one_row(%x: !long) -> !long {
  %sums = pw.cumsum %x axis 0 : !long
  %y = pw.log %sums : !long
  return %y : !long
}

// RUN: pw-opt %s --split-input-file --pw-split-loops | FileCheck %s

// CHECK-LABEL: @before_and_after
// CHECK: %[[ES:.*]] = pw.exp %arg1 : tensor<100xf32>
// CHECK: %[[LOOP:.*]]:2 = pw.scan {{.*}} over(%[[ES]])
// CHECK: pw.log %[[LOOP]]#1 : tensor<100xf32>
// CHECK: func.func private
// CHECK-NEXT: pw.mul
// CHECK-NEXT: return
!s = tensor<f32>
func.func private @step(%c: !s, %x: !s) -> (!s, !s) {
  %e = pw.exp %x : !s
  %next = pw.mul %c, %e : !s
  %y = pw.log %c : !s
  return %next, %y : !s, !s
}
func.func @before_and_after(%c: !s, %xs: tensor<100xf32>) -> (!s, tensor<100xf32>) {
  %last, %ys = pw.scan @step(%c) over(%xs) : (!s, tensor<100xf32>) -> (!s, tensor<100xf32>)
  return %last, %ys : !s, tensor<100xf32>
}

// -----

// Work that fills its vectors gains nothing by leaving.
// CHECK-LABEL: @wide
// CHECK-NOT: pw.exp
// CHECK: pw.scan
!v = tensor<4096xf32>
func.func private @step(%c: !v, %x: !v) -> !v {
  %e = pw.exp %x : !v
  %next = pw.mul %c, %e : !v
  return %next : !v
}
func.func @wide(%c: !v, %xs: tensor<100x4096xf32>) -> !v {
  %last = pw.scan @step(%c) over(%xs) : (!v, tensor<100x4096xf32>) -> !v
  return %last : !v
}

// -----

// The outer products of all steps are one matrix product.
// CHECK-LABEL: @summed_product
// CHECK: pw.scan
// CHECK: pw.contract {{.*}} subscripts "cab,cad->bd" : tensor<100x4x64xf32>
// CHECK-NOT: 100x64x64
!h = tensor<4x64xf32>
!w = tensor<64x64xf32>
func.func private @step(%c: !h, %x: !h) -> (!h, !w) {
  %next = pw.mul %c, %x : !h
  %term = pw.contract %c, %x subscripts "ab,ad->bd" : !h
  return %next, %term : !h, !w
}
func.func @summed_product(%c: !h, %xs: tensor<100x4x64xf32>) -> !w {
  %last, %terms = pw.scan @step(%c) over(%xs) : (!h, tensor<100x4x64xf32>) -> (!h, tensor<100x64x64xf32>)
  %total = pw.sum %terms axes [0] : tensor<100x64x64xf32>
  return %total : !w
}

// -----

// Another summed output is a carry: a wide one, over many steps. A scatter goes straight into it.
// CHECK-LABEL: @summed_scatter
// CHECK: pw.scan {{.*}} -> tensor<1000000xf64>
// CHECK: func.func private
// CHECK: pw.scatter_add %arg0, {{.*}} : tensor<1000000xf64>, tensor<f64>
!table = tensor<1000000xf32>
func.func private @step(%x: tensor<f32>, %i: tensor<i64>) -> !table {
  %zeros = pw.zeros : !table
  %term = pw.scatter_add %zeros, %x, %i : !table, tensor<f32>, tensor<i64>
  return %term : !table
}
func.func @summed_scatter(%xs: tensor<500xf32>, %is: tensor<500xi64>) -> !table {
  %terms = pw.scan @step() over(%xs, %is) : (tensor<500xf32>, tensor<500xi64>) -> tensor<500x1000000xf32>
  %total = pw.sum %terms axes [0] : tensor<500x1000000xf32>
  return %total : !table
}

// -----

// A running total of costly terms keeps its order, in a loop of its own.
// CHECK-LABEL: @collector
// CHECK: pw.scan
// CHECK: %[[TERMS:.*]] = pw.log {{.*}} : tensor<100xf32>
// CHECK: pw.scan {{.*}}(%arg1) over(%[[TERMS]])
!s = tensor<f32>
func.func private @step(%c: !s, %total: !s) -> (!s, !s) {
  %next = pw.sqr %c : !s
  %term = pw.log %c : !s
  %more = pw.add %total, %term : !s
  return %next, %more : !s, !s
}
func.func @collector(%c: !s, %start: !s) -> !s {
  %n = arith.constant 100 : index
  %last, %total = pw.scan @step(%c, %start) steps %n : (!s, !s, index) -> (!s, !s)
  return %total : !s
}

// A loop that stores nothing does not start to, where its steps are many.
// CHECK-LABEL: @long
// CHECK-NOT: 1000000000xf32
// CHECK: return
func.func @long(%c: !s, %start: !s) -> !s {
  %n = arith.constant 1000000000 : index
  %last, %total = pw.scan @step(%c, %start) steps %n : (!s, !s, index) -> (!s, !s)
  return %total : !s
}

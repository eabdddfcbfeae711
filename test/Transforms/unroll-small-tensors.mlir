// RUN: pw-opt %s --pw-unroll-small-tensors | FileCheck %s
// RUN: pw-opt %s --pw-unroll-small-tensors=max-growth=1 | FileCheck %s --check-prefix TIGHT
// RUN: pw-opt %s | sed 's/^module/module attributes {pw.target = {unrolled_values = 1}}/' \
// RUN:   | pw-opt --pw-unroll-small-tensors | FileCheck %s --check-prefix TIGHT

!m = tensor<100x2x2xf32>
!v = tensor<100x2xf32>

// CHECK-LABEL: @product
// CHECK-NOT: pw.contract
// CHECK: %[[FIRST:.*]] = pw.mul %{{.*}} : tensor<100xf32>
// CHECK: pw.axpy %[[FIRST]]
// CHECK: pw.mul
// CHECK: pw.axpy
// CHECK: %[[Y:.*]] = pw.concat %{{.*}} axis -1 : tensor<100x1xf32>
// CHECK-NEXT: return %[[Y]]
// TIGHT-LABEL: @product
// TIGHT-NEXT: pw.contract
func.func @product(%m: !m, %x: !v) -> !v {
  %y = pw.contract %m, %x subscripts "bij,bj->bi" : !m, !v
  return %y : !v
}

// A constant mask picks among pieces, and the work that it drops is not done.
// CHECK-LABEL: @mask
// CHECK-COUNT-2: pw.exp
// CHECK-NOT: pw.{{exp |select|eq|transpose}}
// CHECK: return
func.func @mask(%m: !m) -> !m {
  %rows = pw.iota axis 0 : tensor<2x1xi64>
  %columns = pw.iota axis 0 : tensor<2xi64>
  %diagonal = pw.eq %rows, %columns : tensor<2x1xi64>, tensor<2xi64>
  %e = pw.exp %m : !m
  %t = pw.transpose %m permutation [0, 2, 1] : !m
  %y = pw.select %diagonal, %e, %t : tensor<2x2xi1>, !m
  return %y : !m
}

// Halves are summed in f32, and a sum over the batch stays one.
// CHECK-LABEL: @total
// CHECK: pw.add %{{.*}} : tensor<?xf32>
// CHECK: %[[SUM:.*]] = pw.sum %{{.*}} axes [0] : tensor<?xf32>
// CHECK-NEXT: pw.cast %[[SUM]] : tensor<f32> -> tensor<f16>
func.func @total(%x: tensor<?x1xf16>, %y: tensor<?x1xf16>) -> tensor<f16> {
  %both = pw.concat %x, %y axis 1 : tensor<?x1xf16>
  %sum = pw.sum %both axes [0, 1] : tensor<?x2xf16>
  return %sum : tensor<f16>
}

// Fusion does these well as they are.
// CHECK-LABEL: @pointwise_and_sum
// CHECK-NEXT: pw.exp
// CHECK-NEXT: pw.sum
// CHECK-NEXT: return
func.func @pointwise_and_sum(%x: !v) -> tensor<100xf32> {
  %e = pw.exp %x : !v
  %y = pw.sum %e axes [1] : !v
  return %y : tensor<100xf32>
}

// CHECK-LABEL: @wide_parts
// CHECK-NEXT: pw.concat
// CHECK-NEXT: return
func.func @wide_parts(%x: tensor<100x8xf32>) -> tensor<100x16xf32> {
  %y = pw.concat %x, %x axis 1 : tensor<100x8xf32>
  return %y : tensor<100x16xf32>
}

// CHECK-LABEL: @no_batch
// CHECK-NEXT: pw.concat
// CHECK-NEXT: return
func.func @no_batch(%x: tensor<2x2xf32>) -> tensor<2x4xf32> {
  %y = pw.concat %x, %x axis 1 : tensor<2x2xf32>
  return %y : tensor<2x4xf32>
}

// A `?` may be 1 or 2, so this op has no pieces.
// CHECK-LABEL: @unknown_width
// CHECK: %[[BOTH:.*]] = pw.concat
// CHECK-NEXT: pw.mul %[[BOTH]], %arg1
func.func @unknown_width(%x: tensor<100x1xf32>, %w: tensor<?xf32>) -> !v {
  %both = pw.concat %x, %x axis 1 : tensor<100x1xf32>
  %y = pw.mul %both, %w : !v, tensor<?xf32>
  return %y : !v
}

// The result's last axis is not known to be short, so a piece would have too few axes for it.
// CHECK-LABEL: @unknown_kept_axis
// CHECK: %[[BOTH:.*]] = pw.concat
// CHECK-NEXT: %[[SUM:.*]] = pw.sum %[[BOTH]]
// CHECK-NEXT: return %[[SUM]]
func.func @unknown_kept_axis(%x: tensor<100x1xf32>) -> tensor<100x?xf32> {
  %both = pw.concat %x, %x axis 1 : tensor<100x1xf32>
  %y = pw.sum %both axes [1] keep_dims : !v -> tensor<100x?xf32>
  return %y : tensor<100x?xf32>
}

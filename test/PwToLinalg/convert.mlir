// RUN: pw-opt %s --pw-to-linalg --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @broadcast
// CHECK: linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d1)>,
// CHECK: arith.extf
// CHECK: kernel.math atan2({{.*}}) {precision.rounded_to = f16} : (f32, f32) -> f32
// CHECK-NEXT: arith.truncf
// CHECK: linalg.generic {{.*}} iterator_types = ["reduction", "parallel"]} ins(%{{.*}} : tensor<4x8xf32>)
func.func @broadcast(%a: tensor<4x1xf16>, %b: tensor<8xf16>) -> tensor<8xf16> {
  %y = pw.atan2 %a, %b : tensor<4x1xf16>, tensor<8xf16>
  %sum = pw.sum %y axes [0] : tensor<4x8xf16>
  return %sum : tensor<8xf16>
}

// CHECK-LABEL: func.func @unknown(
// CHECK-SAME: kernel.fallback = @unknown.stretched
// CHECK: %[[EQUAL:.*]] = arith.cmpi eq
// CHECK-NEXT: kernel.require %[[EQUAL]]
// CHECK-NOT: tensor.extract_slice
// CHECK-LABEL: func.func @unknown.stretched(
// CHECK: kernel.require {{.*}} cannot broadcast {} with {}: the sizes clash on axis 0
// CHECK: tensor.extract_slice %{{.*}}[0] [%{{.*}}] [%{{.*}}]
func.func @unknown(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %y = pw.add %a, %b : tensor<?xf32>
  return %y : tensor<?xf32>
}

// The one size cannot be both 3 and 4, so only the stretched form exists.
// CHECK-LABEL: func.func @must_be_one(
// CHECK-NOT: kernel.fallback
// CHECK-COUNT-2: tensor.extract_slice
func.func @must_be_one(%a: tensor<?xf32>, %b: tensor<3xf32>, %c: tensor<4xf32>) -> (tensor<3xf32>, tensor<4xf32>) {
  %x = pw.add %a, %b : tensor<?xf32>, tensor<3xf32>
  %y = pw.add %a, %c : tensor<?xf32>, tensor<4xf32>
  return %x, %y : tensor<3xf32>, tensor<4xf32>
}

// Upstream refuses an empty slice at the end of an axis.
// CHECK-LABEL: func.func @empty_slice(
// CHECK-NOT: tensor.extract_slice
func.func @empty_slice(%a: tensor<3xf32>) -> tensor<0xf32> {
  %y = pw.slice %a axis 0 start 3 stop 3 : tensor<3xf32>
  return %y : tensor<0xf32>
}

// Reversal and strides only change indices.
// CHECK-LABEL: func.func @strides(
// CHECK: tensor.extract_slice %arg0[9] [10] [-1]
// CHECK-NEXT: tensor.extract_slice %{{.*}}[0] [4] [3]
// CHECK-NEXT: return
func.func @strides(%x: tensor<10xf32>) -> tensor<4xf32> {
  %back = pw.reverse %x axes [0] : tensor<10xf32>
  %y = pw.subsample %back axis 0 step 3 : tensor<10xf32>
  return %y : tensor<4xf32>
}

// The rows merge, and the operands swap so that the result needs no transpose.
// CHECK-LABEL: func.func @wide_product(
// CHECK: %[[ROWS:.*]] = kernel.view %arg1 : tensor<2x5x8xf32> to tensor<10x8xf32>
// CHECK: %[[Y:.*]] = linalg.matmul ins(%[[ROWS]], %arg0 :
// CHECK-NEXT: kernel.view %[[Y]] : tensor<10x9xf32> to tensor<2x5x9xf32>
// CHECK-NEXT: return
func.func @wide_product(%w: tensor<8x9xf32>, %x: tensor<2x5x8xf32>) -> tensor<2x5x9xf32> {
  %y = pw.contract %w, %x subscripts "kn,bmk->bmn" : tensor<8x9xf32>, tensor<2x5x8xf32>
  return %y : tensor<2x5x9xf32>
}

// A thin product is a reduction, over loops in the order of its matrix.
// CHECK-LABEL: func.func @thin_product(
// CHECK-NOT: linalg.matmul
// CHECK: iterator_types = ["reduction", "parallel"]} ins(%{{.*}} : tensor<50x8xf32>)
func.func @thin_product(%g: tensor<50xf32>, %x: tensor<50x8xf32>) -> tensor<8xf32> {
  %y = pw.contract %g, %x subscripts "m,mk->k" : tensor<50xf32>, tensor<50x8xf32>
  return %y : tensor<8xf32>
}

// RUN: pw-opt %s --pw-to-linalg --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @broadcast
// CHECK: linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d1)>,
// CHECK: arith.extf
// CHECK: kernel.math atan2({{.*}}) : (f32, f32) -> f32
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

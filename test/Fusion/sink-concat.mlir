// RUN: pw-opt %s --pw-to-linalg --pw-sink-concat | FileCheck %s

!a = tensor<4x3xf32>
!b = tensor<4x5xf32>
!both = tensor<4x8xf32>

// CHECK-LABEL: @pointwise
// CHECK: %[[LEFT:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: %[[RIGHT:.*]] = linalg.generic {{.*}} ins(%arg1 :
// CHECK: %[[BOTH:.*]] = tensor.concat dim(1) %[[LEFT]], %[[RIGHT]]
// CHECK-NEXT: return %[[BOTH]]
func.func @pointwise(%a: !a, %b: !b) -> !both {
  %both = pw.concat %a, %b axis 1 : !a, !b
  %y = pw.exp %both : !both
  return %y : !both
}

// A reduction along the concat combines those of the parts.
// CHECK-LABEL: @reduction
// CHECK-NOT: tensor.concat
// CHECK: %[[LEFT:.*]] = linalg.generic {{.*}}"reduction"]} ins(%arg0 :
// CHECK: %[[RIGHT:.*]] = linalg.generic {{.*}}"reduction"]} ins(%arg1 :
// CHECK: linalg.generic {{.*}} ins(%[[LEFT]], %[[RIGHT]] :
// CHECK: arith.maximumf
func.func @reduction(%a: !a, %b: !b) -> tensor<4xf32> {
  %both = pw.concat %a, %b axis 1 : !a, !b
  %y = pw.reduce_max %both axes [1] : !both
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @slice_of_one_part
// CHECK-NEXT: return %arg1
func.func @slice_of_one_part(%a: !a, %b: !b) -> !b {
  %both = pw.concat %a, %b axis 1 : !a, !b
  %y = pw.slice %both axis 1 start 3 stop 8 : !both
  return %y : !b
}

// CHECK-LABEL: @many_parts
// CHECK: %[[ALL:.*]] = tensor.concat
// CHECK: linalg.generic {{.*}} ins(%[[ALL]] :
func.func @many_parts(%a: !a) -> tensor<4x27xf32> {
  %all = pw.concat %a, %a, %a, %a, %a, %a, %a, %a, %a axis 1 : !a
  %y = pw.exp %all : tensor<4x27xf32>
  return %y : tensor<4x27xf32>
}

// Four concats of eight parts would cut their sum in 28 places.
// CHECK-LABEL: @many_seams
// CHECK-COUNT-4: tensor.concat
// CHECK-COUNT-3: arith.addf
// CHECK-NOT: {{arith.addf|tensor.concat}}
// CHECK: return
!p = tensor<5xf32>
!all = tensor<36xf32>
func.func @many_seams(%p: !p, %one: tensor<1xf32>, %two: tensor<2xf32>, %three: tensor<3xf32>, %four: tensor<4xf32>) -> !all {
  %0 = pw.concat %one, %p, %p, %p, %p, %p, %p, %p axis 0 : tensor<1xf32>, !p
  %1 = pw.concat %two, %p, %p, %p, %p, %p, %p, %four axis 0 : tensor<2xf32>, !p, !p, !p, !p, !p, !p, tensor<4xf32>
  %2 = pw.concat %three, %p, %p, %p, %p, %p, %p, %three axis 0 : tensor<3xf32>, !p, !p, !p, !p, !p, !p, tensor<3xf32>
  %3 = pw.concat %four, %p, %p, %p, %p, %p, %p, %two axis 0 : tensor<4xf32>, !p, !p, !p, !p, !p, !p, tensor<2xf32>
  %a = pw.add %0, %1 : !all
  %b = pw.add %a, %2 : !all
  %y = pw.add %b, %3 : !all
  return %y : !all
}

// The seam would follow the residual connection through every later layer.
// CHECK-LABEL: @beside_two_products
// CHECK: %[[BOTH:.*]] = tensor.concat
// CHECK-COUNT-2: linalg.matmul
// CHECK: linalg.generic {{.*}} ins(%[[BOTH]], %
// CHECK-NOT: tensor.concat
// CHECK: return
func.func @beside_two_products(%a: !a, %b: !b, %w: tensor<8x8xf32>) -> !both {
  %both = pw.concat %a, %b axis 1 : !a, !b
  %hidden = pw.mm %both, %w : !both, tensor<8x8xf32>
  %change = pw.mm %hidden, %w : !both, tensor<8x8xf32>
  %y = pw.add %both, %change : !both
  return %y : !both
}

// RUN: pw-opt %s --split-input-file --pw-autodiff --pw-inline --pw-decompose --cse --pw-describe-target=name=h100 --pw-to-linalg --pw-form-chains | FileCheck %s

// The sum and the product follow the running maximum, so one pass serves all three.
// CHECK-LABEL: func.func @forward
// CHECK-NOT: 512x512
// CHECK: kernel.chain [1, 512, 512, 64] inputs(%arg0, %arg1, %arg2
// CHECK: %[[DOT:.*]] = kernel.tile_dot{{.*}} width 64 of bf16 relaxed
// CHECK: kernel.tile_reduce max %[[DOT]]
// CHECK: kernel.tile_reduce add %[[WEIGHT:.*]] scaled %[[FACTOR:.*]]
// CHECK: kernel.tile_product %[[WEIGHT]], {{.*}} scaled %[[FACTOR]]
// CHECK: arith.truncf
// CHECK-NOT: 512x512
func.func @forward(%q: tensor<512x64xbf16>, %k: tensor<512x64xbf16>, %v: tensor<512x64xbf16>) -> tensor<512x64xbf16> {
  %s = pw.contract %q, %k subscripts "id,jd->ij" : tensor<512x64xbf16>
  %p = pw.softmax %s axes [1] : tensor<512x512xbf16>
  %y = pw.mm %p, %v : tensor<512x512xbf16>, tensor<512x64xbf16>
  return %y : tensor<512x64xbf16>
}

// The gradient is one pass by columns and one by rows. No pass is left for its row sums.
// CHECK-LABEL: func.func @backward
// CHECK-COUNT-3: kernel.chain [
// CHECK-NOT: kernel.chain [
// CHECK-NOT: linalg.matmul
func.func @backward(%q: tensor<512x64xbf16>, %k: tensor<512x64xbf16>, %v: tensor<512x64xbf16>, %g: tensor<512x64xbf16>)
    -> (tensor<512x64xbf16>, tensor<512x64xbf16>, tensor<512x64xbf16>) {
  %y, %dq, %dk, %dv = "pw.vjp"(%q, %k, %v, %g) {callee = @forward, wrt = array<i64: 0, 1, 2>}
      : (tensor<512x64xbf16>, tensor<512x64xbf16>, tensor<512x64xbf16>, tensor<512x64xbf16>)
      -> (tensor<512x64xbf16>, tensor<512x64xbf16>, tensor<512x64xbf16>, tensor<512x64xbf16>)
  return %dq, %dk, %dv : tensor<512x64xbf16>, tensor<512x64xbf16>, tensor<512x64xbf16>
}

// -----

// An f32 has three parts. A side of unknown length is checked when the call starts.
// CHECK-LABEL: func.func @wide
// CHECK: kernel.require {{.*}} "on a GPU, a chain of products takes at most 536870912 rows and columns, but has {}"
// CHECK: kernel.tile_dot(%{{.*}}, %{{.*}}, %{{.*}}), (%{{.*}}, %{{.*}}, %{{.*}}) width 32 of bf16 :
func.func @wide(%a: tensor<?x32xf32>, %b: tensor<512x32xf32>) -> tensor<?xf32> {
  %s = pw.contract %a, %b subscripts "id,jd->ij" : tensor<?x32xf32>, tensor<512x32xf32>
  %y = pw.logsumexp %s axes [1] : tensor<?x512xf32>
  return %y : tensor<?xf32>
}

// -----

// A second product that is wide needs the middle in memory.
// CHECK-LABEL: func.func @stored
// CHECK-NOT: kernel.chain
func.func @stored(%q: tensor<512x64xbf16>, %k: tensor<512x64xbf16>, %w: tensor<512x512xbf16>) -> tensor<512x512xbf16> {
  %s = pw.contract %q, %k subscripts "id,jd->ij" : tensor<512x64xbf16>
  %p = pw.softmax %s axes [1] : tensor<512x512xbf16>
  %y = pw.mm %p, %w : tensor<512x512xbf16>
  return %y : tensor<512x512xbf16>
}

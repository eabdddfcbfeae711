// DEFINE: %{convert} = pw-opt %s --pw-inline --pw-decompose --cse --pw-to-linalg
// RUN: %{convert} --pw-describe-target=name=h100 --pw-unroll-short-sides | FileCheck %s
// RUN: %{convert} --pw-describe-target=name=znver4 --pw-unroll-short-sides | FileCheck %s --check-prefix=CPU

// CPU-LABEL: @kernel_sum
// CPU: linalg.matmul

// CHECK-LABEL: @kernel_sum
// CHECK-NOT: 1000x900x3
// CHECK-NOT: linalg.matmul
// CHECK-COUNT-4: arith.mulf {{.*}} fastmath<contract>
// CHECK: tensor.concat dim(1) {{.*}} -> tensor<1000x4xf32>
func.func @kernel_sum(%x: tensor<1000x1x3xf32>, %y: tensor<900x3xf32>, %v: tensor<900x4xf32>) -> tensor<1000x4xf32> {
  %d = pw.sub %x, %y : tensor<1000x1x3xf32>, tensor<900x3xf32>
  %s = pw.sqr %d : tensor<1000x900x3xf32>
  %k = pw.sum %s axes [2] : tensor<1000x900x3xf32>
  %z = pw.mm %k, %v : tensor<1000x900xf32>, tensor<900x4xf32>
  return %z : tensor<1000x4xf32>
}

// cuBLAS reads a stored matrix well enough.
// CHECK-LABEL: @stored
// CHECK: linalg.matmul
func.func @stored(%k: tensor<1000x900xf32>, %v: tensor<900x4xf32>) -> tensor<1000x4xf32> {
  %z = pw.mm %k, %v : tensor<1000x900xf32>, tensor<900x4xf32>
  return %z : tensor<1000x4xf32>
}

// A running sum needs its tensor whole, and only a product lets the tiler bound that.
// CHECK-LABEL: @running
// CHECK: linalg.matmul
func.func @running(%x: tensor<100000x4xf32>, %y: tensor<4x90000xf32>) -> tensor<90000xf32> {
  %k = pw.mm %x, %y : tensor<100000x4xf32>, tensor<4x90000xf32>
  %c = pw.cumsum %k axis 1 : tensor<100000x90000xf32>
  %z = pw.sum %c axes [0] : tensor<100000x90000xf32>
  return %z : tensor<90000xf32>
}

// Without its columns, each item of the batch would have no pairs left.
// CHECK-LABEL: @batch
// CHECK: iterator_types = ["parallel", "parallel", "reduction"]
func.func @batch(%x: tensor<1000x100x1xf32>, %y: tensor<1000x1x60xf32>) -> tensor<1000x100xf32> {
  %d = pw.sub %x, %y : tensor<1000x100x1xf32>, tensor<1000x1x60xf32>
  %z = pw.sum %d axes [2] : tensor<1000x100x60xf32>
  return %z : tensor<1000x100xf32>
}

// Stock mlir-opt differentiates a linalg.generic, and goes on with the result.
//
// REQUIRES: unsanitized
// DEFINE: %{opt} = mlir-opt %s --load-dialect-plugin=%build/lib/libpw-plugin.so
// RUN: %{opt} --pass-pipeline='builtin.module(pw-autodiff{func=main wrt=0})' | FileCheck %s
// RUN: %{opt} --load-pass-plugin=%build/lib/libpw-plugin.so -o %t.mlir \
// RUN:   --pass-pipeline='builtin.module(pw-autodiff{func=main wrt=0 keep-arguments},pw-upstream-pipeline,linalg-fuse-elementwise-ops)'
// RUN: mlir-opt %t.mlir | FileCheck %s --check-prefix UPSTREAM
// RUN: pw-run %t.mlir --entry main_backward --input 2xf32=0,3.14159265 --input 2xf32=2 --expect 2xf32=2,-2

// CHECK-LABEL: @main_forward
// CHECK: pw.sin
// CHECK-LABEL: @main_backward
// CHECK: pw.mul

// UPSTREAM-LABEL: @main_backward
// UPSTREAM: linalg.generic
// UPSTREAM: math.cos
// UPSTREAM-NEXT: arith.mulf
#each = affine_map<(i) -> (i)>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %init = tensor.empty() : tensor<2xf32>
  %y = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%x : tensor<2xf32>) outs(%init : tensor<2xf32>) {
  ^bb0(%a: f32, %unused: f32):
    %s = math.sin %a : f32
    linalg.yield %s : f32
  } -> tensor<2xf32>
  return %y : tensor<2xf32>
}

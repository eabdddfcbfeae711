// The tiler does not cut an axis that an op needs whole. These two chains differ only in that axis.
// RUN: pw-opt %s --pw-cut-blocks | FileCheck %s

!thin = tensor<4096x8xf32>
!large = tensor<4096x4096xf32>

// CHECK-LABEL: @along_rows
// CHECK: kernel.loop
// CHECK: kernel.scanned add %{{.*}} along 1 : tensor<{{[0-9][0-9]?[0-9]?}}x4096xf32>
// CHECK: kernel.next
// CHECK-NOT: 4096x4096
func.func @along_rows(%q: !thin, %k: tensor<8x4096xf32>, %v: !thin) -> !thin {
  %zero = arith.constant 0.0 : f32
  %large = tensor.empty() : !large
  %zeros = linalg.fill ins(%zero : f32) outs(%large : !large) -> !large
  %scores = linalg.matmul ins(%q, %k : !thin, tensor<8x4096xf32>) outs(%zeros : !large) -> !large
  %sums = kernel.scanned add %scores along 1 : !large
  %thin = tensor.empty() : !thin
  %start = linalg.fill ins(%zero : f32) outs(%thin : !thin) -> !thin
  %y = linalg.matmul ins(%sums, %v : !large, !thin) outs(%start : !thin) -> !thin
  return %y : !thin
}

// CHECK-LABEL: @along_columns
// CHECK: kernel.loop
// CHECK: kernel.scanned add %{{.*}} along 0 : tensor<4096x{{[0-9][0-9]?[0-9]?}}xf32>
// CHECK: kernel.next
// CHECK-NOT: 4096x4096
func.func @along_columns(%q: !thin, %k: tensor<8x4096xf32>, %v: !thin) -> !thin {
  %zero = arith.constant 0.0 : f32
  %large = tensor.empty() : !large
  %zeros = linalg.fill ins(%zero : f32) outs(%large : !large) -> !large
  %scores = linalg.matmul ins(%q, %k : !thin, tensor<8x4096xf32>) outs(%zeros : !large) -> !large
  %sums = kernel.scanned add %scores along 0 : !large
  %thin = tensor.empty() : !thin
  %start = linalg.fill ins(%zero : f32) outs(%thin : !thin) -> !thin
  %y = linalg.matmul ins(%sums, %v : !large, !thin) outs(%start : !thin) -> !thin
  return %y : !thin
}

// RUN: pw-opt %s --pw-to-linalg --pw-fuse | FileCheck %s

!column = tensor<5000x1xf32>
!wide = tensor<5000x20xf32>

// Narrow parts share cache lines, so one kernel writes them all, although they share no work.
// CHECK-LABEL: @narrow
// CHECK: kernel.fused
// CHECK-NOT: kernel.fused
// CHECK-COUNT-4: kernel.store
func.func @narrow(%a: !column, %b: !column, %c: !column, %d: !column) -> tensor<5000x4xf32> {
  %y = pw.concat %a, %b, %c, %d axis 1 : !column
  return %y : tensor<5000x4xf32>
}

// CHECK-LABEL: @wide
// CHECK-COUNT-2: kernel.fused
func.func @wide(%a: !wide, %b: !wide, %c: !wide, %d: !wide) -> tensor<5000x80xf32> {
  %y = pw.concat %a, %b, %c, %d axis 1 : !wide
  return %y : tensor<5000x80xf32>
}

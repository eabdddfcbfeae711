// Divides the exponentials of each row by their sum. docs/architecture.md follows it through the kernel IR.
//
// RUN: pw-run %s --input 4096x64xf32=1 --expect 4096x64xf32=0.015625

!rows = tensor<4096x64xf32>

func.func @main(%x: !rows) -> !rows {
  %e = pw.exp %x : !rows
  %sums = pw.sum %e axes [1] keep_dims : !rows
  %y = pw.div %e, %sums : !rows, tensor<4096x1xf32>
  return %y : !rows
}

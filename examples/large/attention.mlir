// Attention over eight heads, written as its formula. docs/architecture.md follows it through the tiler.
//
// RUN: pw-run %s --input 8x4096x64xf32=1 --input 8x64x4096xf32=0.25 --input 8x4096x64xf32=3 --expect 8x4096x64xf32=3

!rows = tensor<8x4096x64xf32>
!keys = tensor<8x64x4096xf32>
!scores = tensor<8x4096x4096xf32>

func.func @main(%q: !rows, %k: !keys, %v: !rows) -> !rows {
  %s = pw.contract %q, %k subscripts "hid,hdj->hij" : !rows, !keys
  %p = pw.softmax %s axes [2] : !scores
  %y = pw.contract %p, %v subscripts "hij,hjd->hid" : !scores, !rows
  return %y : !rows
}

// RUN: pw-opt %s --pw-gpu-lower-guards | FileCheck %s

// The kernel's row is its first axis, so the check cannot make the last one a row too.
// CHECK: kernel.reduce add
// CHECK: kernel.scatter max %{{.*}} over [0, 1]
!b = memref<?xf32>
func.func @f(%x: !b, %table: !b, %picks: memref<?xi64>, %out: !b, %n: index) {
  %c7 = arith.constant 7 : index
  %frame = kernel.frame
  %taken = kernel.loop %n {
  ^bb0(%step: index):
    kernel.fused [34, 7] {
      %v = kernel.load %x[0] [7, 1] : !b
      %sum = kernel.reduce add %v over [0] per [1] : f32
      %given = kernel.load %picks[%step] [0, 0] : memref<?xi64>
      %pick = kernel.guard %given below %c7 in %frame, "index {} of {}" : i64
      %w = kernel.gather %table[0] [0, 1] at %pick : !b
      %scaled = arith.mulf %sum, %w : f32
      %y = arith.addf %v, %scaled : f32
      kernel.store %y, %out[0] [7, 1] : !b
    }
    kernel.next
  }
  return
}

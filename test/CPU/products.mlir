// RUN: pw-run %s --entry halves --emit kernel | FileCheck %s --check-prefix HALVES
// RUN: pw-run %s --entry halves --input 40x300xbf16=0.5 --input 300x24xbf16=3 --expect 40x24xbf16=450
// RUN: pw-run %s --entry halves --input 40x300xbf16=0.5 --input 300x24xbf16=3 --expect 40x24xbf16=450 --target cuda-sim
// RUN: pw-run %s --entry batch --emit vector | FileCheck %s --check-prefix BATCH
// RUN: pw-run %s --entry batch --input 500x10x10xf32=2 --expect 500x10x10xf32=40

// The product reads the operands as they are, with no kernel that widens them first.
// HALVES-NOT: memref.alloc
// HALVES: kernel.fused [40, 24]
// HALVES-DAG: kernel.fiber %arg0{{.*}} -> tensor<?xi16>
// HALVES-DAG: kernel.fiber %arg1{{.*}} -> tensor<?xi16>
// HALVES: kernel.dot
// HALVES-NOT: kernel.fused
func.func @halves(%a: tensor<40x300xbf16>, %b: tensor<300x24xbf16>) -> tensor<40x24xbf16> {
  %c = pw.mm %a, %b : tensor<40x300xbf16>, tensor<300x24xbf16>
  return %c : tensor<40x24xbf16>
}

// The runtime writes the result itself.
// BATCH: call @pwrt_matmul
// BATCH-NOT: store
func.func @batch(%a: tensor<500x10x10xf32>) -> tensor<500x10x10xf32> {
  %c = pw.bmm %a, %a : tensor<500x10x10xf32>, tensor<500x10x10xf32>
  return %c : tensor<500x10x10xf32>
}

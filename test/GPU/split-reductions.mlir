// RUN: pw-opt %s --pw-gpu-split-reductions | pw-opt | FileCheck %s
module attributes {pw.target = {name = "h100"}} {

// Eight blocks share each column, but one has all of a row.
// CHECK-LABEL: @columns
// CHECK: %[[COUNT:.*]] = arith.constant 256 : index
// CHECK: %[[PARTS:.*]] = memref.alloc(%[[COUNT]])
// CHECK: %[[DOWN:.*]] = kernel.reduce add %{{.*}} over [0] per [1]
// CHECK: kernel.store %{{.*}}, %arg2[0] [1, 0]
// CHECK: kernel.store partial %[[DOWN]], %[[PARTS]][0] [0, 1]
// CHECK: kernel.fused [8, 32] {{.*}}row = [0], held = true, layout
// CHECK-NEXT: kernel.load %[[PARTS]][0] [32, 1]
// CHECK-NEXT: kernel.reduce add
// CHECK-NEXT: kernel.store %{{.*}}, %arg1[0] [0, 1]
func.func @columns(%x: memref<?xf32>, %columns: memref<?xf32>, %rows: memref<?xf32>) {
  kernel.fused [64, 32] attributes {kernel.schedule = #kernel.schedule<layout = [
      <axes = [0], blocks = 8, threads = 8>, <axes = [1], blocks = 1, threads = 32>]>} {
    %v = kernel.load %x[0] [32, 1] : memref<?xf32>
    %down = kernel.reduce add %v over [0] per [1] : f32
    %across = kernel.reduce add %v over [1] per [0] : f32
    kernel.store %down, %columns[0] [0, 1] : memref<?xf32>
    kernel.store %across, %rows[0] [1, 0] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @epilogue
// CHECK: kernel.fused [8, 32]
// CHECK-NEXT: kernel.load
// CHECK-NEXT: %[[TOTAL:.*]] = kernel.reduce add
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %[[TOTAL]]
// CHECK-NEXT: kernel.store %[[NEGATED]], %arg1[0] [0, 1]
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @epilogue(%x: memref<?xf32>, %out: memref<?xf32>) {
  %count = arith.constant 32 : index
  %totals = memref.alloc(%count) : memref<?xf32>
  kernel.fused [64, 32] attributes {kernel.schedule = #kernel.schedule<layout = [
      <axes = [0], blocks = 8, threads = 8>, <axes = [1], blocks = 1, threads = 32>]>} {
    %v = kernel.load %x[0] [32, 1] : memref<?xf32>
    %down = kernel.reduce add %v over [0] per [1] : f32
    kernel.store %down, %totals[0] [0, 1] : memref<?xf32>
  }
  kernel.fused [32] attributes {kernel.schedule = #kernel.schedule<layout = [<axes = [0], blocks = 1, threads = 32>]>} {
    %total = kernel.load %totals[0] [1] : memref<?xf32>
    %negated = arith.negf %total : f32
    kernel.store %negated, %out[0] [1] : memref<?xf32>
  }
  return
}

// Each point reads the total of another.
// CHECK-LABEL: @reversed
// CHECK: kernel.fused [8, 32]
// CHECK: kernel.fused [32]
func.func @reversed(%x: memref<?xf32>, %out: memref<?xf32>) {
  %count = arith.constant 32 : index
  %totals = memref.alloc(%count) : memref<?xf32>
  kernel.fused [64, 32] attributes {kernel.schedule = #kernel.schedule<layout = [
      <axes = [0], blocks = 8, threads = 8>, <axes = [1], blocks = 1, threads = 32>]>} {
    %v = kernel.load %x[0] [32, 1] : memref<?xf32>
    %down = kernel.reduce add %v over [0] per [1] : f32
    kernel.store %down, %totals[0] [0, 1] : memref<?xf32>
  }
  kernel.fused [32] attributes {kernel.schedule = #kernel.schedule<layout = [<axes = [0], blocks = 1, threads = 32>]>} {
    %total = kernel.load %totals[31] [-1] : memref<?xf32>
    %negated = arith.negf %total : f32
    kernel.store %negated, %out[0] [1] : memref<?xf32>
  }
  return
}

}

// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-schedule | pw-opt | FileCheck %s
// RUN: sed 's/^module/& attributes {pw.target = {name = "h100", vector_bits = 64, wanted_blocks = 32768, block_threads = 128}}/' %s \
// RUN:   | pw-opt --pw-gpu-schedule | FileCheck %s --check-prefix=FACTS
// RUN: not pw-opt %s --pw-gpu-schedule 2>&1 | grep 'error: .*needs --pw-describe-target for a GPU first'
module {

// A thread keeps the bias for four iterations, unless that leaves too few blocks.
// CHECK-LABEL: @bias
// CHECK: layout = [<axes = [0], blocks = 512, iterations = 4, threads = 8>, <axes = [1], blocks = 4, vectors = 2, threads = 32, lanes = 4>]
// FACTS-LABEL: @bias
// FACTS: layout = [<axes = [0], blocks = 4096, threads = 4>, <axes = [1], blocks = 8, vectors = 2, threads = 32, lanes = 2>]
func.func @bias(%x: memref<?xf32>, %bias: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [16384, 1024] {
    %v = kernel.load %x[0] [1024, 1] : memref<?xf32>
    %b = kernel.load %bias[0] [0, 1] : memref<?xf32>
    %sum = arith.addf %v, %b : f32
    kernel.store %sum, %y[0] [1024, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @rows
// CHECK: <row = [1], held = true, layout = [<axes = [0], blocks = 256, threads = 16>, <axes = [1], blocks = 1, threads = 16, lanes = 4>]>
// CHECK: <row = [1], held = false, layout = [<axes = [0], blocks = 4>, <axes = [1], blocks = 1, iterations = 25, vectors = 2, threads = 512, lanes = 4>]>
func.func @rows(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [4096, 64] {
    %v = kernel.load %x[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [1] per [0] : f32
    kernel.store %sum, %y[0] [64, 1] : memref<?xf32>
  }
  kernel.fused [4, 100000] {
    %v = kernel.load %x[0] [100000, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [1] per [0] : f32
    kernel.store %sum, %y[0] [100000, 1] : memref<?xf32>
  }
  return
}

// The counts of blocks are filled in.
// CHECK-LABEL: @by_hand
// CHECK: <row = [2], held = true, layout = [<axes = [0], blocks = 6>, <axes = [1], blocks = 11, iterations = 3, threads = 32>, <axes = [2], blocks = 1, vectors = 8, threads = 4, lanes = 2>]>
func.func @by_hand(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [6, 1000, 64] attributes {kernel.schedule = #kernel.schedule<layout = [
      <axes = [0]>, <axes = [1], iterations = 3, threads = 32>, <axes = [2], vectors = 8, threads = 4, lanes = 2>]>} {
    %v = kernel.load %x[0] [64000, 64, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [2] per [0, 1] : f32
    kernel.store %sum, %y[0] [64000, 64, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @unknown
// CHECK: kernel.fused [%{{.*}}] tile(%{{.*}}) {{.*}}kernel.max_threads = 256 {{.*}}blocks = ?, vectors = 2, threads = ?, lanes = 4>]
func.func @unknown(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.fused [%n] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    kernel.store %v, %y[0] [1] : memref<?xf32>
  }
  return
}

// Each kernel of a loop has all of the loop's threads, and no more.
// CHECK-LABEL: @in_loops
// CHECK: layout = [<axes = [], blocks = 1, threads = 4>, <axes = [0], blocks = 1, threads = 32>]
// CHECK: layout = [<axes = [0], blocks = 20>]
func.func @in_loops(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>, kernel.looping, kernel.max_threads = 128} {
  ^bb0(%chunk: index, %worker: index):
    kernel.fused [20] {
      %v = kernel.load %x[0] [1] : memref<?xf32>
      kernel.store %v, %y[%chunk] [%n] : memref<?xf32>
    }
  }
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<thread>, kernel.looping} {
  ^bb0(%chunk: index, %worker: index):
    kernel.fused [20] {
      %v = kernel.load %x[0] [1] : memref<?xf32>
      kernel.store %v, %y[%chunk] [%n] : memref<?xf32>
    }
  }
  return
}

}

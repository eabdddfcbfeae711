// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-gpu-narrow-temporaries --pw-gpu-split-products | FileCheck %s

// The temporary is only read rounded, so it holds halves. It is then the same as the result, which cuBLAS writes.
// CHECK-LABEL: @rounded
// CHECK: kernel.matmul bf16 [{{.*}} into %arg2[
// CHECK-NOT: block =
// CHECK-NEXT: return
func.func @rounded(%a: memref<?xi16>, %b: memref<?xi16>, %c: memref<?xi16>) {
  %one = arith.constant 1 : index
  %n = arith.constant 4096 : index
  %kept = memref.alloc(%n) : memref<?xf32>
  kernel.fused [64, 64] {
    %row = kernel.fiber %a[0] [4096, 0] step %one : memref<?xi16> -> tensor<?xi16>
    %column = kernel.fiber %b[0] [0, 4096] step %one : memref<?xi16> -> tensor<?xi16>
    %dot = kernel.dot %row, %column length %n : tensor<?xi16>, tensor<?xi16> -> f32
    kernel.store %dot, %kept[0] [64, 1] : memref<?xf32>
  }
  kernel.fused [4096] {
    %x = kernel.load %kept[0] [1] : memref<?xf32>
    %half = arith.truncf %x : f32 to bf16
    %bits = arith.bitcast %half : bf16 to i16
    kernel.store %bits, %c[0] [1] : memref<?xi16>
  }
  return
}

// To round a sum where it is taken would leave it to one block.
// CHECK-LABEL: @total
// CHECK: memref.alloc({{.*}}) : memref<?xf32>
func.func @total(%x: memref<?xf32>, %y: memref<?xi16>) {
  %one = arith.constant 1 : index
  %kept = memref.alloc(%one) : memref<?xf32>
  kernel.fused [1000000] {
    %term = kernel.load %x[0] [1] : memref<?xf32>
    %sum = kernel.reduce add %term over [0] per [] : f32
    kernel.store %sum, %kept[0] [0] : memref<?xf32>
  }
  kernel.fused [] {
    %sum = kernel.load %kept[0] [] : memref<?xf32>
    %half = arith.truncf %sum : f32 to bf16
    %bits = arith.bitcast %half : bf16 to i16
    kernel.store %bits, %y[0] [] : memref<?xi16>
  }
  return
}

// Few results of many terms: each block of terms gets a result, and a kernel adds those.
// CHECK-LABEL: @long
// CHECK: kernel.matmul f32 [{{.*}} into %[[PARTS:.*]][%{{.*}}] parts %c4 {block = 1024
// CHECK-NEXT: kernel.fused [4, 4096]
// CHECK-NEXT: kernel.load %[[PARTS]][0] [4096, 1]
// CHECK-NEXT: kernel.reduce add
// CHECK-NEXT: kernel.store %{{.*}}, %arg2[0] [0, 1]
func.func @long(%a: memref<?xf32>, %b: memref<?xf32>, %c: memref<?xf32>) {
  %one = arith.constant 1 : index
  %n = arith.constant 4096 : index
  kernel.fused [64, 64] {
    %row = kernel.fiber %a[0] [4096, 0] step %one : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %b[0] [0, 4096] step %one : memref<?xf32> -> tensor<?xf32>
    %dot = kernel.dot %row, %column length %n : tensor<?xf32>, tensor<?xf32> -> f32
    kernel.store %dot, %c[0] [64, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @large
// CHECK-COUNT-2: kernel.fused [1, 4096, 4096]
// CHECK: kernel.matmul bf16 {{.*}} into %arg2{{.*}} {block = 32768
// CHECK: kernel.matmul bf16 {{.*}} into %arg2{{.*}} {adds, block = 32768
// CHECK: kernel.matmul bf16 {{.*}} into %arg2{{.*}} {adds, block = 1024
// CHECK: gpu.launch
func.func @large(%a: memref<?xf32>, %b: memref<?xf32>, %c: memref<?xf32>) {
  %one = arith.constant 1 : index
  %n = arith.constant 4096 : index
  kernel.fused [4096, 4096] {
    %row = kernel.fiber %a[0] [4096, 0] step %one : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %b[0] [0, 4096] step %one : memref<?xf32> -> tensor<?xf32>
    %dot = kernel.dot %row, %column length %n : tensor<?xf32>, tensor<?xf32> -> f32
    kernel.store %dot, %c[0] [4096, 1] : memref<?xf32>
  }
  return
}

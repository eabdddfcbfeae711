// RUN: pw-opt %s --pw-gpu-merge-kernels | FileCheck %s --implicit-check-not gpu.func

// CHECK: gpu.func @kernel0
// CHECK: gpu.func @kernel2
// CHECK: gpu.func @kernel3
gpu.module @pw.kernels {
  gpu.func @kernel0(%x: memref<f32>) kernel {
    %one = arith.constant 1.0 : f32
    memref.store %one, %x[] : memref<f32>
    gpu.return
  }
  gpu.func @kernel1(%y: memref<f32>) kernel {
    %one = arith.constant 1.0 : f32
    memref.store %one, %y[] : memref<f32>
    gpu.return
  }
  gpu.func @kernel2(%x: memref<f32>) kernel {
    %two = arith.constant 2.0 : f32
    memref.store %two, %x[] : memref<f32>
    gpu.return
  }
  gpu.func @kernel3(%x: memref<f32>) kernel attributes {kernel.narrow} {
    %one = arith.constant 1.0 : f32
    memref.store %one, %x[] : memref<f32>
    gpu.return
  }
}

func.func private @pwrt_launch(index, index)

// The shared memory in the word's upper half stays.
// CHECK: %[[WORD:.*]] = arith.constant 4294967296 : index
// CHECK-NEXT: call @pwrt_launch(%arg0, %[[WORD]])
func.func @main(%launcher: index) {
  %word = arith.constant 4294967297 : index
  call @pwrt_launch(%launcher, %word) : (index, index) -> ()
  return
}

// RUN: pw-opt %s --pw-gpu-map-to-threads | FileCheck %s

// The bias is read once, before the rounds. A vector has a scalar path for odd addresses.
// CHECK-LABEL: @bias
// CHECK-SAME: (%[[X:[^:]*]]: {{[^,]*}}, %[[BIAS:[^:]*]]:
// CHECK: vector.load %[[BIAS]]{{.*}} {alignment = 16 : i64} : memref<?xf32>, vector<4xf32>
// CHECK: } else {
// CHECK: memref.load %[[BIAS]]
// CHECK: scf.for
// CHECK-NOT: load %[[BIAS]]
// CHECK: vector.load %[[X]]
// CHECK: gpu.terminator
// CHECK-NEXT: kernel.narrow
func.func @bias(%x: memref<?xf32>, %bias: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [65536, 1024] {
    %v = kernel.load %x[0] [1024, 1] : memref<?xf32>
    %b = kernel.load %bias[0] [0, 1] : memref<?xf32>
    %sum = arith.addf %v, %b : f32
    kernel.store %sum, %y[0] [1024, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @row
// CHECK: gpu.launch {{.*}} workgroup(%{{.*}} : memref<256xf32, #gpu.address_space<workgroup>>)
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-COUNT-2: gpu.barrier
// CHECK-NOT: vector.load
// CHECK: keeps each row in registers
func.func @row(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [64, 1024] {
    %v = kernel.load %x[0] [1024, 1] : memref<?xf32>
    %sum = kernel.reduce add %v over [1] per [0] : f32
    %share = arith.divf %v, %sum : f32
    kernel.store %share, %y[0] [1024, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @huge_sum
// CHECK: memref.alloc
// CHECK: gpu.terminator
// CHECK-NOT: kernel.narrow
// CHECK: gpu.launch
// CHECK: arith.addf {{.*}} : f64
// CHECK: merges the chunks' partial results
func.func @huge_sum(%x: memref<?xf32>, %y: memref<?xf32>) {
  kernel.fused [3000000000] {
    %v = kernel.load %x[0] [1] : memref<?xf32>
    %sum = kernel.reduce add %v over [0] per [] : f32
    kernel.store %sum, %y[0] [0] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @by_hand
// CHECK: gives a thread 3 vectors of 2 lanes at a time", "reads each row 2 times
func.func @by_hand(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [4096, 64] attributes {kernel.schedule = #kernel.schedule<lanes = 2, vectors = 3, held = false>} {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @released_spelling
// CHECK: gives a thread 2 vectors of 4 lanes at a time", "keeps each row in registers
func.func @released_spelling(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [64, %n] attributes {kernel.schedule = #kernel.schedule<lanes = 4, vectors = 2, held = true>} {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.divf %x, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}

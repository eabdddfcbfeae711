// RUN: pw-opt %s --pw-cpu-vectorize | FileCheck %s
// RUN: pw-opt %s --pw-describe-target=name=x86-64 --pw-cpu-vectorize | FileCheck %s --check-prefix NARROW

// What is constant along the row is computed outside it, as a scalar.
// CHECK-LABEL: @scale_rows
// CHECK: scf.for
// CHECK: memref.load %arg1
// CHECK: math.sqrt %{{.*}} : f32
// CHECK: scf.for %{{.*}} to %c64{{.*}} step %c64
// CHECK-COUNT-4: vector.load {{.*}} vector<16xf32>
// CHECK-COUNT-4: arith.mulf
// CHECK: scf.for %{{.*}} to %c70{{.*}} step %c16
// CHECK: vector.maskedload
// CHECK: vector.maskedstore
// NARROW: vector.load {{.*}} vector<4xf32>
func.func @scale_rows(%in: memref<?xf32>, %scales: memref<?xf32>, %out: memref<?xf32>) {
  kernel.fused [8, 70] {
    %x = kernel.load %in[0] [70, 1] : memref<?xf32>
    %scale = kernel.load %scales[0] [1, 0] : memref<?xf32>
    %root = math.sqrt %scale : f32
    %y = arith.mulf %x, %root : f32
    kernel.store %y, %out[0] [70, 1] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: @swap_pairs
// CHECK-NOT: vector.{{gather|scatter}}
// CHECK: vector.shuffle
// CHECK: scf.if
// CHECK: vector.store {{.*}} nontemporal = true
func.func @swap_pairs(%in: memref<?xf32>, %out: memref<?xf32>, %large: i1) {
  kernel.fused [16] streaming %large {
    %a = kernel.load %in[0] [2] : memref<?xf32>
    %b = kernel.load %in[1] [2] : memref<?xf32>
    kernel.store %b, %out[0] [2] : memref<?xf32>
    kernel.store %a, %out[1] [2] : memref<?xf32>
  }
  return
}

// Strips of f32 sums feed an f64 total.
// CHECK-LABEL: @long_sum
// CHECK: scf.for {{.*}} step %c8192{{.*}} -> (vector<16xf64>)
// CHECK: scf.for {{.*}} -> (vector<16xf32>, vector<16xf32>, vector<16xf32>, vector<16xf32>)
func.func @long_sum(%in: memref<?xf32>, %out: memref<?xf64>, %n: index) {
  kernel.fused [%n] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    kernel.accumulate add %x over [0], %out[0] [0] : f32, memref<?xf64>
  }
  return
}

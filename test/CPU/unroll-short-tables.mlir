// RUN: pw-opt %s --pw-describe-target=name=haswell --pw-cpu-unroll-short-tables | FileCheck %s

// CHECK-LABEL: @two_places
// CHECK: %[[TOTALS:.*]] = memref.alloc
// CHECK: kernel.fused [5000]
// CHECK: %[[FIRST:.*]] = kernel.load %arg1[0] [0]
// CHECK: %[[SECOND:.*]] = kernel.load %arg1[1] [0]
// CHECK: arith.select %{{.*}}, %[[SECOND]], %[[FIRST]]
// CHECK-COUNT-2: kernel.reduce add {{.*}} over [0] per []
// CHECK-NOT: kernel.scatter
// CHECK: kernel.fused [2]
// CHECK: kernel.load %[[TOTALS]]
// CHECK: kernel.store {{.*}}, %arg2[0] [1]
func.func @two_places(%ids: memref<?xi64>, %table: memref<?xf64>, %sums: memref<?xf64>) {
  %count = arith.constant 2 : index
  %frame = kernel.frame
  kernel.fused [5000] {
    %id = kernel.load %ids[0] [1] : memref<?xi64>
    %at = kernel.guard %id below %count in %frame, "{} {}" : i64
    %x = kernel.gather %table[0] [0] at %at : memref<?xf64>
    kernel.scatter add %x over [0], %sums[0] [0] at %at of %count : f64, memref<?xf64>
  }
  return
}

// CHECK-LABEL: @more_than_lanes
// CHECK: kernel.gather
// CHECK: kernel.scatter
func.func @more_than_lanes(%ids: memref<?xi64>, %table: memref<?xf64>, %sums: memref<?xf64>) {
  %count = arith.constant 5 : index
  %frame = kernel.frame
  kernel.fused [5000] {
    %id = kernel.load %ids[0] [1] : memref<?xi64>
    %at = kernel.guard %id below %count in %frame, "{} {}" : i64
    %x = kernel.gather %table[0] [0] at %at : memref<?xf64>
    kernel.scatter add %x over [0], %sums[0] [0] at %at of %count : f64, memref<?xf64>
  }
  return
}

// RUN: pw-opt %s --pw-gpu-form-launches | FileCheck %s --implicit-check-not kernel.parallel

// CHECK-LABEL: @blocks
// CHECK: gpu.launch blocks(%[[BLOCK:[^,]*]], {{.*}}) in (%{{.*}} = %arg1, {{.*}} threads({{.*}}) in (%{{.*}} = %c128,
// CHECK-SAME: workgroup(%[[ARRAY:.*]] : memref<8xf32, #gpu.address_space<workgroup>>)
// CHECK-NEXT: memref.store %arg0, %[[ARRAY]][%[[BLOCK]]]
func.func @blocks(%x: f32, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>, kernel.max_threads = 128} {
  ^bb0(%chunk: index, %worker: index):
    %array = memref.alloca() : memref<8xf32, #gpu.address_space<workgroup>>
    memref.store %x, %array[%chunk] : memref<8xf32, #gpu.address_space<workgroup>>
  }
  return
}

// CHECK-LABEL: @threads
// CHECK: gpu.launch {{.*}} threads({{.*}}) in (%{{.*}} = %c64
// CHECK: %[[EXISTS:.*]] = arith.cmpi slt, %[[CHUNK:.*]], %arg2
// CHECK-NEXT: scf.if %[[EXISTS]]
// CHECK-NEXT: memref.store %arg0, %arg1[%[[CHUNK]]]
func.func @threads(%x: f32, %out: memref<?xf32>, %n: index) {
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<thread>} {
  ^bb0(%chunk: index, %worker: index):
    memref.store %x, %out[%chunk] : memref<?xf32>
  }
  return
}

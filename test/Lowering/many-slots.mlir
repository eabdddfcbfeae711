// RUN: pw-opt %s --pw-plan-scratch --canonicalize | FileCheck %s

// Nine pages that are alive together would all start in one set of the cache.
// Each gets a line more: 9 * (4096 + 64).
// CHECK: return %c37440
func.func @f(%n: index) {
  %zero = arith.constant 0.0 : f32
  %page = arith.constant 1024 : index
  %b0 = memref.alloc(%page) : memref<?xf32>
  %b1 = memref.alloc(%page) : memref<?xf32>
  %b2 = memref.alloc(%page) : memref<?xf32>
  %b3 = memref.alloc(%page) : memref<?xf32>
  %b4 = memref.alloc(%page) : memref<?xf32>
  %b5 = memref.alloc(%page) : memref<?xf32>
  %b6 = memref.alloc(%page) : memref<?xf32>
  %b7 = memref.alloc(%page) : memref<?xf32>
  %b8 = memref.alloc(%page) : memref<?xf32>
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    memref.store %zero, %b0[%chunk] : memref<?xf32>
    memref.store %zero, %b1[%chunk] : memref<?xf32>
    memref.store %zero, %b2[%chunk] : memref<?xf32>
    memref.store %zero, %b3[%chunk] : memref<?xf32>
    memref.store %zero, %b4[%chunk] : memref<?xf32>
    memref.store %zero, %b5[%chunk] : memref<?xf32>
    memref.store %zero, %b6[%chunk] : memref<?xf32>
    memref.store %zero, %b7[%chunk] : memref<?xf32>
    memref.store %zero, %b8[%chunk] : memref<?xf32>
  }
  return
}

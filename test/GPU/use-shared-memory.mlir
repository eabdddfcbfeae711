// RUN: sed 's/^module/& attributes {pw.target = {name = "h100", block_bytes = 49152}}/' %s \
// RUN:   | pw-opt --pw-gpu-use-shared-memory | FileCheck %s
// RUN: sed 's/^module/& attributes {pw.target = {name = "h100", block_bytes = 8192}}/' %s \
// RUN:   | pw-opt --pw-gpu-use-shared-memory | FileCheck %s --check-prefix=SMALL
module {

// The tape would fit 48 KiB alone, but the smaller ones go first.
// CHECK: %[[STATE:.*]] = memref.alloca() : memref<500xf32, #gpu.address_space<workgroup>>
// CHECK-NEXT: memref.alloca() : memref<4000xf32, #gpu.address_space<workgroup>>
// CHECK-NEXT: memref.alloc(%c10000)
// CHECK-NEXT: memref.alloc(%arg1)
// CHECK-NEXT: memref.memory_space_cast %[[STATE]]
// SMALL: memref<500xf32, #gpu.address_space<workgroup>>
// SMALL: memref.alloc(%c4000)
func.func @f(%x: f32, %n: index) {
  %c500 = arith.constant 500 : index
  %c4000 = arith.constant 4000 : index
  %c10000 = arith.constant 10000 : index
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%chunk: index, %worker: index):
    %tape = memref.alloc(%c10000) : memref<?xf32>
    %unknown = memref.alloc(%n) : memref<?xf32>
    %state = memref.alloc(%c500) : memref<?xf32>
    %tile = memref.alloc(%c4000) : memref<?xf32>
    memref.store %x, %tape[%chunk] : memref<?xf32>
    memref.store %x, %unknown[%chunk] : memref<?xf32>
    memref.store %x, %state[%chunk] : memref<?xf32>
    memref.store %x, %tile[%chunk] : memref<?xf32>
    memref.store %x, %state[%chunk] : memref<?xf32>
    memref.store %x, %tape[%chunk] : memref<?xf32>
  }
  return
}

// Those that never live together share an array, whatever their types.
// CHECK-LABEL: @in_turn
// CHECK: %[[ARRAY:.*]] = memref.alloca() : memref<40000xi8, #gpu.address_space<workgroup>>
// CHECK: memref.view {{.*}} to memref<10000xf32>
// CHECK: memref.view {{.*}} to memref<4000xf64>
// CHECK: memref.alloc(%c4000) {kernel.memory = "global"}
func.func @in_turn(%x: f32, %y: f64, %n: index) {
  %c4000 = arith.constant 4000 : index
  %c10000 = arith.constant 10000 : index
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%chunk: index, %worker: index):
    %first = memref.alloc(%c10000) : memref<?xf32>
    %second = memref.alloc(%c4000) : memref<?xf64>
    %apart = memref.alloc(%c4000) {kernel.memory = "global"} : memref<?xf32>
    memref.store %x, %first[%chunk] : memref<?xf32>
    memref.store %y, %second[%chunk] : memref<?xf64>
    memref.store %x, %apart[%chunk] : memref<?xf32>
  }
  return
}

}

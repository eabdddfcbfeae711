// RUN: pw-opt %s --pw-insert-polls | FileCheck %s

// CHECK-LABEL: func @any_length
// CHECK: %[[SUM:.*]] = scf.for %[[BEGIN:.*]] = %c0 to %[[WHOLE:.*]] step %[[STRIP:.*]] iter_args(%[[SO_FAR:.*]] = %cst)
// CHECK-NEXT: %[[NEXT:.*]] = arith.addi %[[BEGIN]], %[[STRIP]]
// CHECK-NEXT: %[[END:.*]] = arith.minsi %[[NEXT]], %[[WHOLE]]
// CHECK-NEXT: %[[PART:.*]] = scf.for %{{.*}} = %[[BEGIN]] to %[[END]] step %c8 iter_args(%{{.*}} = %[[SO_FAR]])
// CHECK: %[[GOES_ON:.*]] = arith.cmpi slt, %[[NEXT]], %[[WHOLE]]
// CHECK-NEXT: scf.if %[[GOES_ON]]
// CHECK-NEXT: call @pwrt_poll
// CHECK: scf.yield %[[PART]]
// CHECK: scf.for %{{.*}} = %[[WHOLE]] to %arg1 step %c1 {
// CHECK-NEXT: memref.store %[[SUM]]
// CHECK-NOT: pwrt_poll
func.func @any_length(%x: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %vectors = arith.divui %n, %c8 : index
  %whole = arith.muli %vectors, %c8 : index
  kernel.parallel %c1 work %n {
  ^bb0(%chunk: index, %thread: index):
    %sum = scf.for %i = %c0 to %whole step %c8 iter_args(%before = %zero) -> f32 {
      %term = memref.load %x[%i] : memref<?xf32>
      %after = arith.addf %before, %term : f32
      scf.yield %after : f32
    }
    scf.for %i = %whole to %n step %c1 {
      memref.store %sum, %x[%i] : memref<?xf32>
    }
  }
  return
}

// A loop with a small bound stays as it is, and so does an inner one without a bound.
// CHECK-LABEL: func @short
// CHECK-NOT: pwrt_poll
func.func @short(%x: memref<?xindex>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %rows = arith.minsi %n, %c8 : index
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    scf.for %row = %c0 to %rows step %c1 {
      scf.for %i = %c0 to %n step %c1 {
        memref.store %row, %x[%i] : memref<?xindex>
      }
    }
  }
  return
}

// CHECK-LABEL: func @long_rows
// CHECK-COUNT-2: call @pwrt_poll
func.func @long_rows(%x: memref<?xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %n = arith.constant 10000000000 : index
  kernel.parallel %c1 work %n {
  ^bb0(%chunk: index, %thread: index):
    scf.for %row = %c0 to %c3 step %c1 {
      scf.for %i = %c0 to %n step %c1 {
        memref.store %i, %x[%row] : memref<?xindex>
      }
    }
  }
  return
}

// The functions are as pw-plan-scratch leaves them: they also take the scratch and the threads, and return its size.
//
// RUN: pw-opt %s --pw-outline --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not kernel.parallel

// CHECK-LABEL: func.func @f.prepare(%arg0: index) -> index
// CHECK: %[[FITS:.*]] = arith.cmpi sle
// CHECK-NEXT: cf.cond_br %[[FITS]], ^[[PASSED:.*]], ^[[REFUSED:.*]]
// CHECK: ^[[PASSED]]:
// CHECK: memref.store %c448
// CHECK: return %c0
// CHECK: ^[[REFUSED]]:
// CHECK: memref.get_global @pw.message
// CHECK: return %c1

// The buffer is handed to the kernel, which makes the constant itself.
// CHECK-LABEL: func.func @f.run(%arg0: index)
// CHECK: %[[CAPTURES:.*]] = memref.alloca() : memref<1xindex>
// CHECK-NOT: cf.cond_br
// CHECK: %[[KERNEL:.*]] = constant @f.kernel0
// CHECK-NEXT: %[[ADDRESS:.*]] = memref.extract_aligned_pointer_as_index %[[CAPTURES]]
// CHECK-NEXT: call @pwrt_parallel(%[[KERNEL]], %[[ADDRESS]], %{{[0-9]+}}, %c100,

// CHECK-LABEL: func.func private @f.kernel0(%arg0: index, %arg1: index, %arg2: index, %arg3: index)
// CHECK-DAG: %[[ONE:.*]] = arith.constant 1.0
// CHECK-DAG: %[[OUT:.*]] = kernel.buffer %{{.*}} : memref<?xf32>
// CHECK: scf.for %[[CHUNK:.*]] = %arg1 to %arg2
// CHECK-NEXT: memref.store %[[ONE]], %[[OUT]][%[[CHUNK]]]
func.func @f(%out: memref<?xf32>, %n: index, %scratch: index, %threads: index) -> index {
  %one = arith.constant 1.0 : f32
  %c100 = arith.constant 100 : index
  %c448 = arith.constant 448 : index
  %fits = arith.cmpi sle, %n, %c100 : index
  kernel.require %fits, "{} is too large"(%n)
  kernel.parallel %n work %c100 {
  ^bb0(%chunk: index, %thread: index):
    memref.store %one, %out[%chunk] : memref<?xf32>
  }
  return %c448 : index
}

// -----

// The outer kernel's function launches the ordered one, with all threads of the call and its share of them.
// CHECK-LABEL: func.func @nest.run
// CHECK: constant @nest.kernel0
// CHECK: call @pwrt_parallel
// CHECK-LABEL: func.func private @nest.kernel0
// CHECK: %[[THREADS:.*]] = memref.load %{{.*}}[%c1
// CHECK: scf.for
// CHECK: %[[INNER:.*]] = func.constant @nest.kernel1
// CHECK: call @pwrt_ordered(%[[INNER]], %{{.*}}, %c32, %c32, %[[THREADS]], %c3)
// CHECK-LABEL: func.func private @nest.kernel1
// CHECK: scf.for %[[STEP:.*]] = %arg1 to %arg2
// CHECK-NEXT: memref.store %arg3, %{{.*}}[%[[STEP]]]
func.func @nest(%out: memref<?xindex>, %scratch: index, %threads: index) -> index {
  %c3 = arith.constant 3 : index
  %c32 = arith.constant 32 : index
  kernel.parallel %c3 work %c32 {
  ^bb0(%head: index, %outer: index):
    kernel.parallel %c32 work %c32 ordered threads %c3 {
    ^bb0(%step: index, %thread: index):
      memref.store %thread, %out[%step] : memref<?xindex>
    }
  }
  return %c32 : index
}

// -----

func.func @no_share(%n: index, %scratch: index, %threads: index) -> index {
  // expected-error @+1 {{'kernel.parallel' op needs --pw-plan-scratch first}}
  kernel.parallel %n work %n ordered {
  ^bb0(%step: index, %thread: index):
  }
  return %n : index
}

// -----

func.func @loop(%n: index, %scratch: index, %threads: index) -> index {
  // expected-error @+1 {{needs --pw-lower-loops first}}
  %taken = kernel.loop %n {
  ^bb0(%step: index):
    kernel.next
  }
  return %n : index
}

// -----

func.func @inner_kernel(%n: index, %scratch: index, %threads: index) -> index {
  kernel.parallel %n work %n {
  ^bb0(%head: index, %outer: index):
    // expected-error @+1 {{needs --pw-lower-loops first}}
    kernel.parallel %n work %n {
    ^bb0(%chunk: index, %thread: index):
    }
  }
  return %n : index
}

// RUN: pw-opt %s --pw-plan-scratch --canonicalize | FileCheck %s --check-prefix PLAN
// RUN: pw-opt %s --pw-plan-scratch --pw-outline | FileCheck %s --check-prefix OUTLINE
// RUN: pw-opt %s --pw-plan-scratch --pw-outline --pw-to-llvm | FileCheck %s --check-prefix LLVM
// RUN: not pw-opt %s --pw-outline 2>&1 | FileCheck %s --check-prefix EARLY
// EARLY: error: 'func.func' op needs --pw-plan-scratch first

// The two temporaries are never alive together, so 400 bytes, rounded up, serve both.
// PLAN-NOT: memref.alloc
// PLAN-COUNT-2: kernel.buffer %arg1 : memref<?xf32>
// PLAN: return %c448
// OUTLINE-LABEL: func.func @f.prepare
// OUTLINE: cf.cond_br
// OUTLINE: memref.get_global @pw.message
// OUTLINE-LABEL: func.func @f.run
// OUTLINE-COUNT-2: call @pwrt_parallel
// OUTLINE-LABEL: func.func private @f.kernel0(%arg0: index, %arg1: index, %arg2: index, %arg3: index)
// OUTLINE: scf.for %{{.*}} = %arg1 to %arg2
// LLVM: llvm.func @f.prepare(%arg0: i64) -> i64
// LLVM: llvm.func internal @f.kernel0
func.func @f(%n: index) {
  %zero = arith.constant 0.0 : f32
  %c100 = arith.constant 100 : index
  %fits = arith.cmpi sle, %n, %c100 : index
  kernel.require %fits, "{} is too large"(%n)
  %first = memref.alloc(%c100) : memref<?xf32>
  %second = memref.alloc(%c100) : memref<?xf32>
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    memref.store %zero, %first[%chunk] : memref<?xf32>
  }
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    memref.store %zero, %second[%chunk] : memref<?xf32>
  }
  return
}

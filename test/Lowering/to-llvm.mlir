// RUN: pw-opt %s --pw-to-llvm --split-input-file --verify-diagnostics | FileCheck %s

// A buffer is only its address.
// CHECK-LABEL: llvm.func @read(%arg0: i64, %arg1: i64) -> f32
// CHECK: %[[POINTER:.*]] = llvm.inttoptr %arg0 : i64 to !llvm.ptr
// CHECK: %[[BUFFER:.*]] = llvm.insertvalue %[[POINTER]], %{{.*}}[1]
// CHECK: %[[BASE:.*]] = llvm.extractvalue %[[BUFFER]][1]
// CHECK: %[[ELEMENT:.*]] = llvm.getelementptr {{.*}}%[[BASE]][%arg1]
// CHECK: %[[X:.*]] = llvm.load %[[ELEMENT]]
// CHECK: llvm.return %[[X]]
func.func @read(%address: index, %i: index) -> f32 {
  %buffer = kernel.buffer %address : memref<?xf32>
  %x = memref.load %buffer[%i] : memref<?xf32>
  return %x : f32
}

// A private function gets internal linkage, and its loops become branches.
// CHECK-LABEL: llvm.func internal @repeat
// CHECK: llvm.cond_br
// CHECK: llvm.intr.fma({{.*}} -> vector<4xf32>
// CHECK: llvm.br
func.func private @repeat(%x: vector<4xf32>, %n: index) -> vector<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%now = %x) -> vector<4xf32> {
    %next = math.fma %now, %x, %x : vector<4xf32>
    scf.yield %next : vector<4xf32>
  }
  return %y : vector<4xf32>
}

// CHECK: llvm.func @pwrt_poll()
func.func private @pwrt_poll()

// A device's code is in a module of its own, which is left alone.
// CHECK: module @device
// CHECK-NEXT: func.func @kernel
module @device {
  func.func @kernel() {
    return
  }
}

// -----

func.func @unexpanded(%x: f32) -> f32 {
  // expected-error @+1 {{failed to legalize operation 'kernel.math'}}
  %y = kernel.math exp(%x) : (f32) -> f32
  return %y : f32
}

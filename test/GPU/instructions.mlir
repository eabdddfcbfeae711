// RUN: pw-opt %s --split-input-file --verify-diagnostics --pw-gpu-speculate --pw-gpu-pair-halves --pw-gpu-select-instructions | FileCheck %s

// The reciprocal leaves the loop, and both divisions have one branch.
// CHECK-LABEL: @divide(
// CHECK:       rcp.approx.ftz.f32
// CHECK:       scf.for
// CHECK-NOT:     rcp.approx
// CHECK:         %[[Q:.*]] = scf.if
// CHECK-COUNT-2:   arith.divf
// CHECK-NOT:     scf.if
// CHECK:         memref.store %[[Q]]
gpu.module @kernels {
  gpu.func @divide(%x: memref<?xf32>, %d: f32, %n: index, %step: index) kernel {
    scf.for %i = %step to %n step %step {
      %a = memref.load %x[%i] : memref<?xf32>
      %p = arith.divf %a, %d : f32
      %s = arith.addf %p, %a : f32
      %q = arith.divf %s, %d : f32
      memref.store %q, %x[%i] : memref<?xf32>
    }
    gpu.return
  }
}

// -----

// Nothing may be stored before it is repaired.
// CHECK-LABEL: @store_between(
// CHECK:       scf.if
// CHECK:       memref.store
// CHECK:       scf.if
gpu.module @kernels {
  gpu.func @store_between(%x: memref<?xf64>, %a: f64, %d: f64, %i: index, %j: index) kernel {
    %p = arith.divf %a, %d : f64
    memref.store %p, %x[%i] : memref<?xf64>
    %q = arith.divf %p, %d : f64
    memref.store %q, %x[%j] : memref<?xf64>
    gpu.return
  }
}

// -----

// CHECK-LABEL: @square(
// CHECK:       %[[W:.*]] = vector.extract {{.*}} vector<1xi32>
// CHECK:       %[[Y:.*]] = llvm.inline_asm {{.*}}fma.rn.f16x2{{.*}} %[[W]], %[[W]],
// CHECK:       vector.from_elements %[[Y]] : vector<1xi32>
gpu.module @kernels {
  gpu.func @square(%x: memref<?xf16>, %i: index) kernel {
    %v = vector.load %x[%i] : memref<?xf16>, vector<2xf16>
    %h0 = vector.extract %v[0] : f16 from vector<2xf16>
    %h1 = vector.extract %v[1] : f16 from vector<2xf16>
    %a0 = arith.extf %h0 : f16 to f32
    %a1 = arith.extf %h1 : f16 to f32
    %p0 = arith.mulf %a0, %a0 : f32
    %p1 = arith.mulf %a1, %a1 : f32
    %y0 = arith.truncf %p0 : f32 to f16
    %y1 = arith.truncf %p1 : f32 to f16
    %y = vector.from_elements %y0, %y1 : vector<2xf16>
    vector.store %y, %x[%i] : memref<?xf16>, vector<2xf16>
    gpu.return
  }
}

// -----

// CHECK-LABEL: @label(
// CHECK-COUNT-2: arith.cmpi eq, {{.*}} : i32
gpu.module @kernels {
  gpu.func @label(%x: memref<?xi1>, %label: i64, %i: index, %j: index) kernel attributes {kernel.narrow} {
    %first = arith.index_cast %i : index to i64
    %second = arith.index_cast %j : index to i64
    %p = arith.cmpi eq, %label, %first : i64
    %q = arith.cmpi eq, %second, %label : i64
    memref.store %p, %x[%i] : memref<?xi1>
    memref.store %q, %x[%j] : memref<?xi1>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  func.func @wide(%x: f64) -> f64 {
    // expected-error @+1 {{has no such instruction in f64}}
    %y = kernel.approx "ex2"(%x) : f64
    return %y : f64
  }
}

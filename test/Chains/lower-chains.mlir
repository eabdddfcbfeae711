// RUN: pw-opt %s --pw-describe-target=name=a100 --pw-lower-chains | FileCheck %s --check-prefixes=CHECK,WARP
// RUN: pw-opt %s --pw-describe-target=name=h100 --pw-lower-chains | FileCheck %s --check-prefixes=CHECK,GROUP

// The keys are one tile, though both products read them.
// CHECK: gpu.launch blocks({{.*}}) in (%{{.*}} = %c128, {{.*}}) threads
// CHECK: memref.alloca() {alignment = 1024 : i64} : memref<12288xi16, #gpu.address_space<workgroup>>
// CHECK: gpu.shuffle xor
// CHECK: nvvm.cp.async.wait.group 0
// GROUP-NEXT: nvvm.fence.proxy
// CHECK-NEXT: gpu.barrier
// CHECK: nvvm.cp.async.shared.global
// WARP: nvvm.ldmatrix
// WARP: nvvm.mma.sync
// GROUP: wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16
// The interior of the mask has no test.
// CHECK: scf.if
// CHECK-NOT: arith.select
// CHECK: } else {
// CHECK: arith.select
// CHECK: vector.store
func.func @masked(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    %ahead = kernel.index [0] [0, 0, -1, 1, 0]
    %causal = arith.cmpi sle, %ahead, %zero : i64
    %mask = kernel.tile_mask %causal between %causal, %causal
    %nothing = arith.constant 0.0 : f32
    %e = arith.select %mask, %s, %nothing : f32
    %y = kernel.tile_product %e, (%b) width 64 of bf16 : tensor<?xi16>
    kernel.store %y, %out[0] [65536, 0, 64, 0, 1] : memref<?xf32>
    kernel.chain_yield
  }
  return
}

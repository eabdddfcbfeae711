// RUN: pw-opt %s --pw-relax-chains | FileCheck %s
// RUN: sed 's/ relaxed//' %s | pw-opt --pw-relax-chains | FileCheck %s --check-prefix=EXACT

// CHECK: %[[TANH:.*]] = kernel.approx "tanh"
// CHECK: math.fma %[[TANH]]
// CHECK: arith.constant 1.44269502
// CHECK: kernel.approx "ex2"
// EXACT-NOT: {{kernel.approx|math.fma}}
func.func @capped(%q: memref<?xi16>, %k: memref<?xi16>, %out: memref<?xf32>) {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %never = arith.constant 0xFF800000 : f32
  kernel.chain [8, 1, 1024, 1024, 64] {
    %a = kernel.fiber %q[0] [65536, 0, 64, 0, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %b = kernel.fiber %k[0] [65536, 0, 0, 64, 0] step %c1 : memref<?xi16> -> tensor<?xi16>
    %s = kernel.tile_dot (%a), (%b) width 64 of bf16 relaxed : (tensor<?xi16>), (tensor<?xi16>)
    %cap = arith.constant 20.0 : f32
    %t = kernel.math tanh(%s) : (f32) -> f32
    %capped = arith.mulf %t, %cap : f32
    %x = arith.addf %capped, %s : f32
    %e = kernel.math exp(%x) : (f32) -> f32
    %y = kernel.tile_product %e, (%b) width 64 of bf16 : tensor<?xi16>
    kernel.store %y, %out[0] [65536, 0, 64, 0, 1] : memref<?xf32>
    kernel.chain_yield
  }
  return
}

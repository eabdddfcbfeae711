// What leaves a loop depends on the cost of memory, and not on the width of the vectors.
// RUN: pw-opt %s --pw-split-loops | FileCheck %s --check-prefix MOVES
// RUN: sed 's/vector_bits = 512/vector_bits = 128, thread_bytes = 256/' %s | pw-opt --pw-split-loops \
// RUN:   | FileCheck %s --check-prefix MOVES
// RUN: sed 's/vector_bits = 512/block_store_cost = 200/' %s | pw-opt --pw-split-loops \
// RUN:   | FileCheck %s --check-prefix STAYS

// MOVES: %[[ES:.*]] = pw.exp %arg1 : tensor<100x24xf32>
// MOVES: pw.scan {{.*}} over(%[[ES]])
// STAYS: pw.scan {{.*}} over(%arg1)
// STAYS: pw.exp %{{.*}} : tensor<24xf32>
!v = tensor<24xf32>
module attributes {pw.target = {vector_bits = 512}} {
  func.func private @step(%c: !v, %x: !v) -> !v {
    %e = pw.exp %x : !v
    %next = pw.mul %c, %e : !v
    return %next : !v
  }
  func.func @main(%c: !v, %xs: tensor<100x24xf32>) -> !v {
    %last = pw.scan @step(%c) over(%xs) : (!v, tensor<100x24xf32>) -> !v
    return %last : !v
  }
}

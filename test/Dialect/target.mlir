// RUN: pw-opt %s --split-input-file --verify-diagnostics --pw-describe-target=name=a100 | FileCheck %s
// RUN: echo | pw-opt --pw-describe-target=name=haswell | FileCheck %s --check-prefix=CPU
// RUN: echo | not pw-opt --pw-describe-target=name=z80 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// CPU: block_bytes = 1048576 {{.*}} name = "haswell"{{.*}} vector_bits = 256 : i64, vector_registers = 16
// UNKNOWN: error: unknown processor 'z80'{{.*}}; the GPUs are a10, a100

// CHECK: block_bytes = 166912 {{.*}} device_bytes = 41943040 {{.*}} name = "a100", processors = 108
module {}

// -----

// A module's own name and facts win.
// CHECK: block_bytes = 65536 {{.*}} device_bytes = 52428800 {{.*}} name = "h100", processors = 132
module attributes {pw.target = {name = "h100", block_bytes = 65536}} {}

// -----

// CHECK-NOT: pw.cache_bytes
// CHECK: device_bytes = 4096
module attributes {pw.cache_bytes = 4096} {}

// -----

// expected-error @+1 {{describes the target haswell, but is being compiled for a100; one is a CPU, and the other a GPU}}
module attributes {pw.target = {name = "haswell"}} {}

// -----

// expected-error @+1 {{pw.target must be a dictionary}}
module attributes {pw.target = "h100"} {}

// -----

// expected-error @+1 {{the name of a target must be a string}}
module attributes {pw.target = {name = 100}} {}

// -----

// expected-error @+1 {{a target has no fact "cores"; it has thread_bytes, l1_bytes}}
module attributes {pw.target = {cores = 4}} {}

// -----

// expected-error @+1 {{processors must be an i64 from 1 to 65536}}
module attributes {pw.target = {processors = 0}} {}

// -----

// expected-error @+1 {{vector_bits must be a power of two}}
module attributes {pw.target = {vector_bits = 100}} {}

// -----

func.func @level_on_a_constant() {
  // expected-error @+1 {{has kernel.level, which must be a #kernel.level, on a loop or a temporary}}
  %c = arith.constant {kernel.level = #kernel.level<block>} 1 : index
  return
}

// -----

func.func @private_temporary_outside_a_block(%n: index) {
  // expected-error @+1 {{lives at the level block, but is made at the level device}}
  %t = memref.alloc(%n) {kernel.level = #kernel.level<block>} : memref<?xf32>
  return
}

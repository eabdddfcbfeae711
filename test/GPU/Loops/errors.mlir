// Each run writes other attributes on the first kernel or on the temporary.
// DEFINE: %{try} = pw-opt --pw-gpu-distribute-blocks 2>&1 | FileCheck %s --check-prefix
// RUN: sed 's/LAYOUT/[{threads = 8}, {vectors = 4}]/; s/MEMORY/"registers"/' %s | not %{try}=OWNERS
// RUN: sed 's/LAYOUT/[{threads = 8}]/; s/MEMORY/"global"/' %s | not %{try}=AXES
// RUN: sed 's/LAYOUT/[{threads = 0}, {}]/; s/MEMORY/"global"/' %s | not %{try}=COUNT
// RUN: sed 's/LAYOUT/[{threads = 8}, {threads = 4}]/; s/MEMORY/"global"/' %s | not %{try}=BITS
// RUN: sed 's/LAYOUT/[{vectors = 2000}, {}]/; s/MEMORY/"global"/' %s | not %{try}=REGISTERS
// RUN: sed 's/LAYOUT/[{threads = 4}, {vectors = 4}]/; s/MEMORY/"global"/' %s | not %{try}=FIT
// RUN: sed 's/LAYOUT/[{threads = 8}, {iterations = 4}]/; s/MEMORY/"global"/' %s | not %{try}=LOOPS
// RUN: sed 's/\[8, 4\]/[%%n, 4]/; s/LAYOUT/[{}, {}]/; s/MEMORY/"global"/' %s | not %{try}=SIZES
// RUN: sed 's/LAYOUT/1/; s/MEMORY/"global"/' %s | not %{try}=LIST
// RUN: sed 's/LAYOUT/[]/; s/MEMORY/"disk"/' %s | not %{try}=PLACE

// OWNERS: cannot be registers, since its accesses do not give each element to the same thread
// AXES: needs an entry for each axis
// COUNT: needs counts above 0
// BITS: needs bits of the thread's number for each axis alone
// REGISTERS: needs too many registers
// FIT: does not fit an axis of 8
// LOOPS: loops along axes that its reductions do not allow
// SIZES: cannot describe its ops or sizes
// LIST: must be a list with an entry for each axis, on a kernel
// PLACE: must be "registers" or "global"
!b = memref<?xf32>
func.func @f(%in: !b, %out: !b, %n: index) {
  %c32 = arith.constant 32 : index
  kernel.parallel %n work %n attributes {kernel.level = #kernel.level<block>} {
  ^bb0(%chunk: index, %worker: index):
    %state = memref.alloc(%c32) {kernel.memory = MEMORY} : !b
    kernel.fused [8, 4] attributes {kernel.block_layout = LAYOUT} {
      %x = kernel.load %in[0] [4, 1] : !b
      %sum = kernel.reduce add %x over [1] per [0] : f32
      %y = arith.divf %x, %sum : f32
      kernel.store %y, %state[0] [4, 1] : !b
    }
    kernel.fused [32] attributes {kernel.block_layout = [{threads = 32}]} {
      %x = kernel.load %state[0] [1] : !b
      kernel.store %x, %out[0] [1] : !b
    }
  }
  return
}

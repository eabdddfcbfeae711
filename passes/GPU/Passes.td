include "mlir/Pass/PassBase.td"

def GpuNarrowTemporariesPass : Pass<"pw-gpu-narrow-temporaries", "::mlir::func::FuncOp"> {
  let summary = "Keeps an f32 temporary as halves, where that changes no result";
  let description = [{
    That is so if all its values are widened halves, or if all its readers round them.
    A temporary that has the same bits as another, or as a result, gives way to that.

    ```mlir
    kernel.fused [%n] { kernel.store %x, %temporary[0] [1] : memref<?xf32> }
    kernel.fused [%n] { %y = kernel.load %temporary[0] [1]  %z = arith.truncf %y : f32 to bf16 … }
    ```
    becomes
    ```mlir
    kernel.fused [%n] { %z = arith.truncf %x : f32 to bf16 … kernel.store %bits, %temporary[0] [1] : memref<?xi16> }
    ```
  }];
}

def GpuJoinLayersPass : Pass<"pw-gpu-join-layers", "::mlir::func::FuncOp"> {
  let summary = "Makes one launch of the kernels that take many points through a small network";
  let description = [{
    ```mlir
    kernel.fused [%n, 64] { %z = kernel.dot %x, %w1 …  kernel.store %h, %hidden[0] [64, 1] }
    kernel.fused [%n, 64] { %y = kernel.dot %hiddenRow, %w2 …  kernel.store %y, %out[0] [64, 1] }
    ```
    becomes
    ```mlir
    gpu.launch … { /* the weights are in shared memory, and a warp has %hidden for its points in registers */ }
    ```
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
    "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def GpuLowerRarelyPass : Pass<"pw-gpu-lower-rarely", "::mlir::func::FuncOp"> {
  let summary = "Writes the rare cases of functions in a launch as branches";
  let description = [{
    ```mlir
    %y = kernel.rarely %isHuge @reduce(%x) else %usual
    ```
    becomes
    ```mlir
    %y = scf.if %isHuge { %slow = func.call @reduce(%x)  scf.yield %slow } else { scf.yield %usual }
    ```
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect"];
}

def GpuSplitProductsPass : Pass<"pw-gpu-split-products", "::mlir::func::FuncOp"> {
  let summary = "Moves matrix products out of kernels, into calls of cuBLAS";
  let description = [{
    cuBLAS rounds, adds to a total and writes to the result's own place, where the
    kernel would only do that. An operand that it cannot read is packed first.
    A large f32 product becomes six of bf16.

    ```mlir
    kernel.fused [4, 5] { %dot = kernel.dot %row, %column length %terms … }
    ```
    becomes
    ```mlir
    kernel.matmul f32 [%c1, %c4, %c5, %terms] %a[…], %b[…] into %product[%c0] parts %c1
    kernel.fused [4, 5] { %dot = kernel.load %product[0] [5, 1] … }
    ```
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"
  ];
}

def GpuSweepPairsPass : Pass<"pw-gpu-sweep-pairs", "::mlir::func::FuncOp"> {
  let summary = "Gives the reductions of a kernel over all pairs of points launches that reuse what they load";
  let description = [{
    ```mlir
    kernel.fused [%n, %m] {
      %x = kernel.load %xs[0] [1, 0]  %y = kernel.load %ys[0] [0, 1] …
      %sum = kernel.reduce add %term over [1] per [0]  kernel.store %sum, %out[0] [1, 0]
    }
    ```
    becomes
    ```mlir
    gpu.launch … { /* x stays in registers, and tiles of y pass through shared memory */ }
    kernel.fused [%parts, %n] { /* merges the blocks' sums */ }
    kernel.fused [%n] { %sum = kernel.load %sums[0] [1]  kernel.store %sum, %out[0] [1] }
    ```
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def GpuSplitScattersPass : Pass<"pw-gpu-split-scatters", "::mlir::func::FuncOp"> {
  let summary = "Rewrites each scatter whose points may meet, so that their order cannot change its result";
  let description = [{
    Floats are combined as integers, or in the order of a sort, whichever costs less.
    Where that depends on `?` sizes, the kernel gets two forms. `set` finds the last point.

    ```mlir
    kernel.fused [%n] { kernel.scatter add %x over [0], %table[0] [0] at %i of %count : f32, … }
    ```
    becomes
    ```mlir
    kernel.fused [%length] { kernel.store %c0_i64, %words[0] [1] }
    kernel.fused [%n] { kernel.scatter add %digit over [0], %words[0] [0] at %place … : i64, … }
    kernel.fused [%count] { kernel.store %total, %table[0] [1] }
    ```
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def GpuLowerSortsPass : Pass<"pw-gpu-lower-sorts", "::mlir::func::FuncOp"> {
  let summary = "Writes each kernel.sort as the launches of a radix sort";
  let description = [{
    ```mlir
    kernel.sort %keys into %sorted, %order count %n bits %c18 : memref<?xi32>
    ```
    becomes
    ```mlir
    scf.for %pass = %c0 to %c2 step %c1 {
      gpu.launch …    // counts each block's digits
      gpu.launch …    // sums the counts
      gpu.launch …    // moves the keys
    }
    ```
  }];
  let dependentDialects = [
    "::mlir::NVVM::NVVMDialect", "::mlir::gpu::GPUDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"
  ];
}

def GpuLowerAtomicsPass : Pass<"pw-gpu-lower-atomics", "::mlir::func::FuncOp"> {
  let summary = "Combines the terms of each kernel.atomic in the warp and in shared memory, on their way to its buffer";
  let description = [{
    ```mlir
    gpu.launch blocks(%n, …) { kernel.atomic add %table[%i], %x of %c256 busy 256 stride 1 : memref<?xi32>, i32 }
    ```
    becomes
    ```mlir
    gpu.launch blocks(%fewer, …) {
      scf.for %block = … { memref.atomic_rmw addi %merged, %cache[%slot] }
      gpu.barrier
      scf.for %slot = … { memref.atomic_rmw addi %total, %table[%index] }
    }
    ```
  }];
  let dependentDialects = [
    "::mlir::NVVM::NVVMDialect", "::mlir::gpu::GPUDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"
  ];
}

def GpuLowerGuardsPass : Pass<"pw-gpu-lower-guards", "::mlir::ModuleOp"> {
  let summary = "Makes kernels record their bad indices, and the host report them";
  let description = [{
    ```mlir
    kernel.fused [%n] { %j = kernel.guard %i below %size in %frame, "index {} of {}" }
    ```
    becomes
    ```mlir
    kernel.fused [%n] { kernel.scatter max %ifBad over [0], %records[0] [0] … }
    scf.if %captured { gpu.launch … { llvm.intr.trap } } else { call @pwrt_fetch(…) … call @pwrt_bad_index(…) }
    ```
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def GpuUnrollShortAxesPass : Pass<"pw-gpu-unroll-short-axes", "::mlir::func::FuncOp"> {
  let summary = "Unrolls a short last axis that fills no vectors, so that a thread takes a whole row";
  let description = [{
    ```mlir
    kernel.fused [100000, 3] { %x = kernel.load %in[0] [3, 1]  %sum = kernel.reduce add %x over [1] per [0] … }
    ```
    becomes
    ```mlir
    kernel.fused [100000] { %x0 = kernel.load %in[0] [3]  %x1 = kernel.load %in[1] [3] … %sum = arith.addf … }
    ```
  }];
}

def GpuSplitKernelsPass : Pass<"pw-gpu-split-kernels", "::mlir::func::FuncOp"> {
  let summary = "Chooses each kernel's row and registers, and moves out the reductions that they cannot serve";
  let description = [{
    A kernel with a row of unknown length also gets two forms, chosen at run
    time: one for rows that fit in registers, and one for the rest.

    ```mlir
    kernel.fused [100, 100, 8] { … over [0] … over [1] … }
    ```
    becomes
    ```mlir
    kernel.fused [100, 100, 8] { … over [0] … }    // #kernel.schedule<row = [], lanes = 4, vectors = 1>
    kernel.fused [100, 100, 8] { … over [1] … }    // a schedule of its own
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def GpuSchedulePass : Pass<"pw-gpu-schedule", "::mlir::func::FuncOp"> {
  let summary = "Gives each kernel a layout: how its axes are split among blocks, threads and registers";
  let description = [{
    What is set by hand stays. The passes that follow only carry the layout out.

    ```mlir
    kernel.fused [4096, 64] { %sum = kernel.reduce add %x over [1] per [0] … }
    ```
    gets
    ```mlir
    #kernel.schedule<row = [1], held = true, layout = [
      <axes = [0], blocks = 256, threads = 16>, <axes = [1], blocks = 1, threads = 16, lanes = 4>]>
    ```
  }];
}

def GpuSplitReductionsPass : Pass<"pw-gpu-split-reductions", "::mlir::func::FuncOp"> {
  let summary = "Makes the blocks that share a reduction store partial results, for a second kernel to merge";
  let description = [{
    With 64 blocks along axis 0,
    ```mlir
    kernel.fused [131072] { %sum = kernel.reduce add %x over [0] per []; kernel.store %sum, %out[0] [0] }
    ```
    becomes
    ```mlir
    kernel.fused [131072] { %sum = kernel.reduce …; kernel.store partial %sum, %parts[0] [0] }
    kernel.fused [64] { %part = kernel.load %parts[0] [1]; %sum = kernel.reduce …; kernel.store %sum, %out[0] [0] }
    ```
    If the next kernel only does arithmetic on each total, the merge takes its place.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def GpuJoinKernelsPass : Pass<"pw-gpu-join-kernels", "::mlir::func::FuncOp"> {
  let summary = "Gives one block each run of kernels that are too small for launches of their own";
  let description = [{
    If the kernel before them has few blocks, they become its *tail*, which the
    last of those will run.

    ```mlir
    kernel.fused [131072] { kernel.store partial %sum, %parts[0] [0] }
    kernel.fused [64] { %sum = kernel.reduce add %part … }
    kernel.fused [] { %mean = arith.divf %sum, %count }
    ```
    becomes
    ```mlir
    kernel.fused [131072] { … }
    kernel.parallel %c1 work %c1 attributes {kernel.level = #kernel.level<block>, kernel.tail, …} {
      kernel.fused [64] { … }
      kernel.fused [] { … }
    ```
  }];
}

def GpuTileStepsPass : Pass<"pw-gpu-tile-steps", "::mlir::func::FuncOp"> {
  let summary = "Lets a block take several steps of a stencil on one tile of the grid";
  let description = [{
    ```mlir
    kernel.loop %c200 { kernel.fused [1024, 1024] { … } }
    ```
    becomes
    ```mlir
    kernel.loop %c25 {
      kernel.loop %tiles independent {
        kernel.fused [64, 128] { … }    // loads a tile and its halo
        kernel.loop %c8 { kernel.fused [64, 128] { … } }
        kernel.fused [64, 128] { … }    // stores the tile
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def GpuShareCarriesPass : Pass<"pw-gpu-share-carries", "::mlir::func::FuncOp"> {
  let summary = "Gives the carry of a loop on the host the buffer of its inner loop's carry";
  let description = [{
    ```mlir
    kernel.loop %segments { copy %carry to %ring  kernel.loop %steps { … %ring … }  copy %ring to %carry }
    ```
    becomes
    ```mlir
    kernel.loop %segments { kernel.loop %steps { … %ring … } }
    ```
  }];
}

def GpuInlineProductsPass : Pass<"pw-gpu-inline-products", "::mlir::func::FuncOp"> {
  let summary = "Writes the matrix products in a block-level loop as sums of multiply-adds";
  let description = [{
    ```mlir
    kernel.fused [2, 384] { %dot = kernel.dot %row, %column length %c64 … }
    ```
    becomes
    ```mlir
    kernel.fused [2, 64, 384] { %term = arith.mulf %h, %w fastmath<contract>; kernel.reduce add %term over [1] … }
    kernel.fused [2, 384] { %dot = kernel.load %product[0] [384, 1] … }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def GpuStageLoadsPass : Pass<"pw-gpu-stage-loads", "::mlir::func::FuncOp"> {
  let summary = "Brings what the steps of a loop in a kernel read onto the chip, ahead of them";
  let description = [{
    What every step reads is copied once. What each reads anew is copied for a span of
    steps at a time. A temporary that is seldom used is marked to stay in global memory.

    ```mlir
    kernel.loop %c2048 { kernel.fused [16] { kernel.load %x[%atStep] [1] … } }
    ```
    becomes
    ```mlir
    kernel.loop %c4 {
      kernel.fused [512, 16] { kernel.load %x[%atSpan] … kernel.store %v, %copy[0] [16, 1] }
      kernel.loop %c512 { kernel.fused [16] { kernel.load %copy[%inSpan] [1] … } }
    }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def GpuScheduleBlocksPass : Pass<"pw-gpu-schedule-blocks", "::mlir::func::FuncOp"> {
  let summary = "Chooses the threads of a block-level loop, the layouts of its kernels, and its registers";
  let description = [{
    A temporary becomes registers if all kernels give each of its elements to the same thread.
    A kernel with `?` sizes or running values is left to `--pw-gpu-schedule`.

    ```mlir
    %state = memref.alloc(%c128) {kernel.memory = "registers"} : memref<?xf32>
    kernel.fused [8, 16] attributes {kernel.block_layout = [ {stride = 4, threads = 8}, {lanes = 4, threads = 4} ]}
    ```
  }];
}

def GpuDistributeBlocksPass : Pass<"pw-gpu-distribute-blocks", "::mlir::func::FuncOp"> {
  let summary = "Replaces each kernel that has a block layout with the code of one thread";
  let description = [{
    With `%state` in registers,
    ```mlir
    kernel.fused [64] attributes {kernel.block_layout = [ {threads = 32, vectors = 2} ]} { kernel.load %state[0] [1] … }
    ```
    becomes
    ```mlir
    %slots = memref.alloca() : memref<2xf32>
    %first = memref.load %slots[%c0]
    %second = memref.load %slots[%c1]
    ```
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def GpuUnrollStepsPass : Pass<"pw-gpu-unroll-steps", "::mlir::func::FuncOp"> {
  let summary = "Lets the threads of a block take several short steps at a time, with all their loads first";
  let description = [{
    ```mlir
    kernel.loop %c32 { %x = memref.load %inputs[%step]  … }
    ```
    becomes
    ```mlir
    kernel.loop %c16 { %x0 = memref.load %inputs[%even]  %x1 = memref.load %inputs[%odd]  …  … }
    ```
  }];
}

def GpuInsertBarriersPass : Pass<"pw-gpu-insert-barriers", "::mlir::func::FuncOp"> {
  let summary = "Puts barriers between the kernels of a block-level loop, where threads exchange data";
  let description = [{
    If the second kernel reads what other threads wrote in the first,
    ```mlir
    kernel.loop %n { kernel.fused [512] { … }  kernel.fused [512] { … } }
    ```
    becomes
    ```mlir
    kernel.loop %n { gpu.barrier  kernel.fused [512] { … }  gpu.barrier  kernel.fused [512] { … } }
    ```
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::scf::SCFDialect"];
}

def GpuDistributePass : Pass<"pw-gpu-distribute", "::mlir::func::FuncOp"> {
  let summary = "Replaces each kernel with the code of one thread, as its layout says";
  let description = [{
    A kernel at the device level gets a launch of its own. In a loop at a finer
    level, the threads that are there take the layout's blocks in turn.

    ```mlir
    kernel.fused [64, 1024] { %sum = kernel.reduce add %x over [1] per [0] … }
    ```
    becomes
    ```mlir
    gpu.launch blocks(…) threads(…) {
      %x = vector.load …
      %sum = kernel.all_reduce (add) %own threads %c128 stride %c1 : f32 -> f32
    }
    ```
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def GpuAppendTailsPass : Pass<"pw-gpu-append-tails", "::mlir::ModuleOp"> {
  let summary = "Moves each tail into the launch before it, for the block that finishes last";
  let description = [{
    ```mlir
    gpu.launch … { … }
    kernel.parallel %c1 work %c1 attributes {kernel.tail, …} { /* the tail */ }
    ```
    becomes
    ```mlir
    gpu.launch … {
      …
      gpu.barrier
      scf.if %isFirstThread { kernel.fence  memref.atomic_rmw addi %c1, %counters[%c0] … }
      gpu.barrier
      scf.if %isLastBlock { /* the tail */ }
    ```
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def GpuLowerReductionsPass : Pass<"pw-gpu-lower-reductions", "::mlir::func::FuncOp"> {
  let summary = "Writes each kernel.all_reduce as warp shuffles, and exchanges through shared memory";
  let description = [{
    ```mlir
    %sum = kernel.all_reduce (add) %own threads %c64 stride %c1 : f32 -> f32
    ```
    becomes
    ```mlir
    %other = gpu.shuffle xor %own, %c1, …    // and so on, up to 16
    memref.store %ofWarp, %shared[%thread]
    gpu.barrier
    %first = memref.load %shared[…]          // and the other warp's
    gpu.barrier
    ```
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def GpuUseSharedMemoryPass : Pass<"pw-gpu-use-shared-memory", "::mlir::func::FuncOp"> {
  let summary = "Moves the temporaries of a block-level loop to shared memory, as far as they fit";
  let description = [{
    The others stay, and `--pw-plan-scratch` gives each block a slice of global memory for them.

    ```mlir
    %state = memref.alloc(%c512) {kernel.level = #kernel.level<block>} : memref<?xf32>
    ```
    becomes a cast of
    ```mlir
    %array = memref.alloca() : memref<512xf32, #gpu.address_space<workgroup>>
    ```
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect"];
}

def GpuFormLaunchesPass : Pass<"pw-gpu-form-launches", "::mlir::func::FuncOp"> {
  let summary = "Turns each loop below the device level into one launch, and declares shared arrays on launches";
  let description = [{
    ```mlir
    kernel.parallel %n work %w attributes {kernel.level = #kernel.level<block>, kernel.max_threads = 128} {
      %array = memref.alloca() : memref<512xf32, #gpu.address_space<workgroup>>
    ```
    becomes
    ```mlir
    gpu.launch blocks(%n, …) threads(%c128, …) workgroup(%array : memref<512xf32, …>) {
    ```
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::scf::SCFDialect"];
}

def GpuStartFetchesPass : Pass<"pw-gpu-start-fetches", "::mlir::ModuleOp"> {
  let summary = "Starts the copy of a buffer to the host right after the last launch that uses it";
  let description = [{
    ```mlir
    gpu.launch … { … %records … }
    call @pwrt_start_fetch(%launcher, %address, %c16)   // new
    gpu.launch … { … }
    call @pwrt_fetch(%launcher, %copy, %address, %c16)
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def GpuOutlinePass : Pass<"pw-gpu-outline", "::mlir::ModuleOp"> {
  let summary = "Moves the launches' bodies into a gpu.module, and calls the runtime in their place";
  let description = [{
    ```mlir
    gpu.launch blocks(%n, …) threads(%x, %y, …) { … }
    ```
    becomes
    ```mlir
    gpu.module @pw.kernels { gpu.func @kernel0(…) kernel { … } }
    call @pwrt_launch(%launcher, %c0, %n, %x, %y, %words, %count)
    ```
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def GpuMergeKernelsPass : Pass<"pw-gpu-merge-kernels", "::mlir::ModuleOp"> {
  let summary = "Keeps one of the kernels that are the same";
  let description = [{
    If `@kernel1` has the body and the attributes of `@kernel0`, it is erased, and
    ```mlir
    call @pwrt_launch(%launcher, %c1, …)
    ```
    becomes
    ```mlir
    call @pwrt_launch(%launcher, %c0, …)
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def GpuSpeculatePass : Pass<"pw-gpu-speculate", "::mlir::ModuleOp"> {
  let summary = "Takes the usual paths of several divisions, roots and functions, and then one branch for rare inputs";
  let description = [{
    A division becomes a product with the divisor's reciprocal and a correction, which is rounded
    correctly unless an operand is near the ends of the range. The reciprocal is computed once, where the
    divisor is. Neighbouring ops with slow paths share a branch, which does their work again.

    ```mlir
    %p = arith.divf %a, %d : f32
    %q = arith.divf %b, %d : f32
    ```
    becomes
    ```mlir
    %r = kernel.approx "rcp"(%d) : f32
    ...
    %p, %q = scf.if %eitherIsRare -> (f32, f32) {
      %slowP = arith.divf %a, %d : f32
      %slowQ = arith.divf %b, %d : f32
      scf.yield %slowP, %slowQ : f32, f32
    } else {
      scf.yield %quickP, %quickQ : f32, f32
    }
    ```
  }];
  let dependentDialects = [
    "::pw::kernel::KernelDialect", "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect", "::mlir::scf::SCFDialect"
  ];
}

def GpuPairHalvesPass : Pass<"pw-gpu-pair-halves", "::mlir::ModuleOp"> {
  let summary = "Keeps two f16 or bf16 in a register, and rounds and computes on both at once";
  let description = [{
    The bits stay the same. Words come from vector loads and go to vector stores as they are.

    ```mlir
    %p = arith.mulf %a0, %b0 : f32  // All four are widened halves.
    %q = arith.mulf %a1, %b1 : f32
    %low = arith.truncf %p : f32 to bf16
    %high = arith.truncf %q : f32 to bf16
    ```
    becomes
    ```mlir
    %both = llvm.inline_asm "fma.rn.bf16x2 $0, $1, $2, $3;", "=r,r,r,r" %a, %b, %negativeZeros
    ```
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect"];
}

def GpuSelectInstructionsPass : Pass<"pw-gpu-select-instructions", "::mlir::ModuleOp"> {
  let summary = "Writes the scalar ops for which LLVM has no instructions, or dearer ones";
  let description = [{
    Those are the approximate functions, the maximum and minimum of f64, and comparisons of an i64 with
    indices of 32 bits.

    ```mlir
    %y = kernel.approx "ex2"(%x) : f32
    ```
    becomes
    ```mlir
    %y = llvm.inline_asm "ex2.approx.ftz.f32 $0, $1;", "=f,f" %x : (f32) -> f32
    ```
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def GpuToNVVMPass : Pass<"pw-gpu-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Converts the gpu.module to the LLVM and NVVM dialects, or fails";
  let description = [{
    Indices have 32 bits in a kernel that is marked `kernel.narrow`.

    ```mlir
    gpu.func @kernel0(%x: memref<?xf32>) kernel { %i = gpu.thread_id x … }
    ```
    becomes
    ```mlir
    llvm.func @kernel0(%x: !llvm.ptr<1>) attributes {nvvm.kernel} { %i = nvvm.read.ptx.sreg.tid.x … }
    ```
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::vector::VectorDialect"
  ];
}

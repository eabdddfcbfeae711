include "mlir/Pass/PassBase.td"

def GpuSplitProductsPass : Pass<"pw-gpu-split-products", "::mlir::func::FuncOp"> {
  let summary = "Moves matrix products out of kernels, into calls of cuBLAS";
  let description = [{
    An operand that cuBLAS cannot read is packed first.

    ```mlir
    kernel.fused [4, 5] { %dot = kernel.dot %row, %column length %terms … }
    ```
    becomes
    ```mlir
    kernel.matmul [%c1, %c4, %c5, %terms] %a[…], %b[…] into %product
    kernel.fused [4, 5] { %dot = kernel.load %product[0] [5, 1] … }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def GpuSplitScattersPass : Pass<"pw-gpu-split-scatters", "::mlir::func::FuncOp"> {
  let summary = "Rewrites each scatter whose points may meet as scatters of integers, which any order suits";
  let description = [{
    A sum of floats is taken in fixed point, scaled for each element by its largest
    term. A maximum or minimum is taken on the floats' bits, and `set` finds the last point.

    ```mlir
    kernel.fused [%n] { kernel.scatter add %x over [0], %table[0] [0] at %i of %count : f32, … }
    ```
    becomes
    ```mlir
    kernel.fused [%n] { kernel.scatter max %exponent over [0], %scales[0] [0] at %i … : i32, … }
    kernel.fused [%n] { kernel.scatter add %digits over [0], %sums[0] [0] at %i … : i64, … }
    kernel.fused [%count] { kernel.store %total, %table[0] [1] }
    ```
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::memref::MemRefDialect"];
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

def GpuSplitKernelsPass : Pass<"pw-gpu-split-kernels", "::mlir::func::FuncOp"> {
  let summary = "Decides each kernel's schedule, and moves out the reductions that it cannot serve";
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

def GpuMapToThreadsPass : Pass<"pw-gpu-map-to-threads", "::mlir::func::FuncOp"> {
  let summary = "Turns each kernel into a gpu.launch, with a second one to merge partial results";
  let description = [{
    The arrangement depends on the shapes alone, never on the device or on an
    address, and only integers are atomic. So every run gives the same bits.

    ```mlir
    kernel.fused [64, 1024] { %sum = kernel.reduce add %x over [1] per [0] … }
    ```
    becomes
    ```mlir
    gpu.launch blocks(…) threads(…) {
      %x = vector.load …
      %other = gpu.shuffle xor %part, …    // across the warp, and then through shared memory
    }
    ```
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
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
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect", "::mlir::cf::ControlFlowDialect"
  ];
}

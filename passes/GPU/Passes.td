include "mlir/Pass/PassBase.td"

def GpuSplitProductsPass : Pass<"pw-gpu-split-products", "::mlir::func::FuncOp"> {
  let summary = "Moves matrix products out of kernels, into calls of cuBLAS";
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def GpuSplitKernelsPass : Pass<"pw-gpu-split-kernels", "::mlir::func::FuncOp"> {
  let summary = "Splits a kernel whose reductions no one arrangement of threads can serve";
  let description = [{
    A kernel with a row of unknown length also gets two forms, chosen at run
    time: one for rows that fit in registers, and one for the rest.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def GpuMapToThreadsPass : Pass<"pw-gpu-map-to-threads", "::mlir::func::FuncOp"> {
  let summary = "Turns each kernel into a gpu.launch, with a second one to merge partial results";
  let description = [{
    The arrangement depends on the shapes alone, never on the device or on an
    address, and nothing is atomic. So every run adds in the same order.
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def GpuOutlinePass : Pass<"pw-gpu-outline", "::mlir::ModuleOp"> {
  let summary = "Moves the launches' bodies into a gpu.module, and calls the runtime in their place";
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect"];
}

def GpuToNVVMPass : Pass<"pw-gpu-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Converts the gpu.module to the LLVM and NVVM dialects, or fails";
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect", "::mlir::cf::ControlFlowDialect"
  ];
}

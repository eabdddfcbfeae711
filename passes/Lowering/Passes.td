include "mlir/Pass/PassBase.td"

def PlanScratchPass : Pass<"pw-plan-scratch", "::mlir::func::FuncOp"> {
  let summary = "Places every temporary in one block that the caller supplies";
  let description = [{
    A public function also takes that block's address and the number of threads,
    and returns the block's size. Temporaries that are not alive together share
    a place. Also known as `pw-cpu-plan-scratch`.

    ```mlir
    func.func @f() {
      %t = memref.alloc(%c100) : memref<?xf32>
    ```
    becomes
    ```mlir
    func.func @f(%scratch: index, %threads: index) -> index {
      %t = kernel.buffer %scratch : memref<?xf32>
      return %c448 : index
    ```
  }];
  let dependentDialects = ["::pw::kernel::KernelDialect"];
}

def OutlinePass : Pass<"pw-outline", "::mlir::ModuleOp"> {
  let summary = "Splits a function into @NAME.prepare, @NAME.run and a function for each kernel";
  let description = [{
    include/pw/abi.h describes how they are called. Also known as `pw-cpu-outline`.

    ```mlir
    func.func @f(…) -> index {
      kernel.require %fits, "{} is too large"(%n)
      kernel.parallel %chunks work %work { … }
    ```
    becomes
    ```mlir
    func.func @f.prepare(%frame: index) -> index { cf.cond_br %fits, … }
    func.func @f.run(%frame: index) { call @pwrt_parallel(%kernel0, %captures, %chunks, %work, %threads) }
    func.func private @f.kernel0(%captures: index, %begin: index, %end: index, %thread: index) { … }
    ```
  }];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::pw::kernel::KernelDialect"
  ];
}

def ToLLVMPass : Pass<"pw-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Converts the host's code to the LLVM dialect, or fails";
  let description = [{
    A `gpu.module` is left alone. Also known as `pw-cpu-to-llvm`.

    ```mlir
    %b = kernel.buffer %address : memref<?xf32>
    %x = memref.load %b[%i] : memref<?xf32>
    ```
    becomes, in effect,
    ```mlir
    %b = llvm.inttoptr %address : i64 to !llvm.ptr
    %p = llvm.getelementptr %b[%i] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %x = llvm.load %p : !llvm.ptr -> f32
    ```
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::cf::ControlFlowDialect"];
}

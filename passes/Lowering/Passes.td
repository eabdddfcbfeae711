include "mlir/Pass/PassBase.td"

def SplitRunningPass : Pass<"pw-split-running", "::mlir::func::FuncOp"> {
  let summary = "Cuts one long running sum or extremum into blocks, which threads can share";
  let description = [{
    ```mlir
    kernel.fused [640000] { %y = kernel.running add %x along 0 }
    ```
    becomes
    ```mlir
    kernel.fused [64, 10000] { %total = kernel.reduce add %x over [1] per [0] }
    kernel.fused [65] { %before = kernel.running add %total along 0 }
    kernel.fused [64, 10000] {
      %own = kernel.running add %x along 1
      %y = arith.addf %before, %own
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def PlaceLoopsPass : Pass<"pw-place-loops", "::mlir::func::FuncOp"> {
  let summary = "Gives each loop a level, and moves it into one kernel unless that is the device";
  let description = [{
    A loop stays at the device level if its kernels are worth a launch each, or
    if it needs the runtime and the target's finer levels cannot call that. Any
    other loop goes into a `kernel.parallel`, which has a chunk for each step of
    an independent loop, or else one chunk. Small temporaries go on the stack,
    from where LLVM takes them into registers. Any other temporary gets its level.
    On a GPU, a loop whose kernels are too large for one thread may still suit one
    block. Its threads are then counted, and it works on its own copy of its state.
    ```mlir
    kernel.loop %n { ^bb0(%step: index):
      kernel.fused [] { … kernel.store %x, %state[0] [] }
    ```
    becomes
    ```mlir
    kernel.parallel %c1 work %all attributes {kernel.level = #kernel.level<block>, kernel.looping} {
      %own = memref.alloca()    // a copy of %state
      kernel.loop %n { ^bb0(%step: index):
        kernel.fused [] { … kernel.store %x, %own[0] [] }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def PlanScratchPass : Pass<"pw-plan-scratch", "::mlir::func::FuncOp"> {
  let summary = "Places every temporary in one block that the caller supplies";
  let description = [{
    A public function also takes that block's address and the number of threads,
    and returns the block's size. Temporaries that are not alive together share
    a place.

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

def LowerLoopsPass : Pass<"pw-lower-loops", "::mlir::ModuleOp"> {
  let summary = "Writes loops in strips that can be interrupted, and inlines the kernels inside a kernel";
  let description = [{
    ```mlir
    kernel.loop %n { ^bb0(%step: index): … }
    ```
    becomes
    ```mlir
    scf.while (%begin = %c0) {     // until %n, or until pwrt_interrupted says so
    } do {
      scf.while (%step = %begin) { // for about a million cycles
      } do { … }
    }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def InsertPollsPass : Pass<"pw-insert-polls", "::mlir::ModuleOp"> {
  let summary = "Lets a call be interrupted inside a chunk that may be long";
  let description = [{
    In a `kernel.parallel`,
    ```mlir
    scf.for %i = %c0 to %n step %c1 { … }
    ```
    becomes
    ```mlir
    scf.for %begin = %c0 to %n step %strip {  // a few milliseconds of work
      scf.for %i = %begin to %end step %c1 { … }
      scf.if %goes_on { func.call @pwrt_poll() }
    }
    ```
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect"];
}

def OutlinePass : Pass<"pw-outline", "::mlir::ModuleOp"> {
  let summary = "Splits a function into @NAME.prepare, @NAME.run and a function for each kernel";
  let description = [{
    include/pw/abi.h describes how they are called.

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
    A `gpu.module` is left alone.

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
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::vector::VectorDialect"
  ];
}

include "mlir/Pass/PassBase.td"

def UnrollShortAxesPass : Pass<"pw-cpu-unroll-short-axes", "::mlir::func::FuncOp"> {
  let summary = "Unrolls a short last axis, so that vectors run along the one before it";
  let options = [Option<"vectorBits", "vector-bits", "int64_t", "512", "The width of a vector">];
}

def TilePass : Pass<"pw-cpu-tile", "::mlir::ModuleOp"> {
  let summary = "Cuts kernels into chunks for threads, each with partial sums of its own";
  let description = [{
    Chunks depend on the shapes alone, and a second kernel merges their partial
    sums in order, so no result depends on the number of threads.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
  let options = [
    Option<"cacheBytes", "cache-bytes", "int64_t", "32 << 20",
           "A kernel that moves more than this writes past the cache">
  ];
}

def JamRowsPass : Pass<"pw-cpu-jam-rows", "::mlir::func::FuncOp"> {
  let summary = "Runs several rows side by side, where they are short or an operand is transposed";
  let options = [Option<"vectorBits", "vector-bits", "int64_t", "512", "The width of a vector">];
}

def StageRowsPass : Pass<"pw-cpu-stage-rows", "::mlir::func::FuncOp"> {
  let summary = "Orders a kernel into sweeps over its row, with what is costly kept between them";
  let description = "A very long body is cut into sweeps too, which keeps compile time linear.";
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def VectorizePass : Pass<"pw-cpu-vectorize", "::mlir::func::FuncOp"> {
  let summary = "Turns kernels into loops of interleaved vectors, with a masked tail";
  let dependentDialects = [
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
  let options = [
    Option<"vectorBits", "vector-bits", "int64_t", "512", "The width of a vector">,
    Option<"registers", "registers", "int64_t", "32", "The number of vector registers">
  ];
}

def PlanScratchPass : Pass<"pw-cpu-plan-scratch", "::mlir::func::FuncOp"> {
  let summary = "Places every temporary in one block that the caller supplies";
  let description = [{
    The function also takes that block's address and the number of threads, and
    returns the block's size.
  }];
}

def OutlinePass : Pass<"pw-cpu-outline", "::mlir::ModuleOp"> {
  let summary = "Splits a function into @NAME.prepare, @NAME.run and a function for each kernel";
  let description = "include/pw/abi.h describes how they are called.";
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"
  ];
}

def SplitFunctionsPass : Pass<"pw-cpu-split-functions", "::mlir::ModuleOp"> {
  let summary = "Moves the loops of a very long kernel into functions of their own";
  let options = [Option<"maxOps", "max-ops", "int64_t", "4000", "The most ops in a function's inner loops">];
}

def LowerVectorsPass : Pass<"pw-cpu-lower-vectors", "::mlir::ModuleOp"> {
  let summary = "Lowers rare branches and the ops that need a target's own instructions";
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
  let options = [Option<"isX86", "x86", "bool", "true", "The target's max and min ignore NaN and -0">];
}

def ToLLVMPass : Pass<"pw-cpu-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Converts everything to the LLVM dialect, or fails";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::cf::ControlFlowDialect"];
}

include "mlir/Pass/PassBase.td"

def SinkConcatPass : Pass<"pw-sink-concat", "::mlir::func::FuncOp"> {
  let summary = "Applies the ops after a concat to each part, so that it costs no copy";
}

def SplitAxesPass : Pass<"pw-split-axes", "::mlir::func::FuncOp"> {
  let summary = "Splits loops until the ops on both sides of a reshape have the same axes";
}

def FusePass : Pass<"pw-fuse", "::mlir::ModuleOp"> {
  let summary = "Groups linalg ops into kernels on buffers";
  let description = [{
    The function then takes a flat buffer for each argument and result, followed
    by the sizes of the arguments, and returns the sizes of the results. Buffers
    hold `i1` as `i8`, and 16-bit floats as `i16`.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::pw::kernel::KernelDialect"];
}

def SimplifyAxesPass : Pass<"pw-simplify-axes", "::mlir::func::FuncOp"> {
  let summary = "Puts each kernel's axes in memory order, and merges contiguous ones";
}

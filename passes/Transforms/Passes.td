include "mlir/Pass/PassBase.td"

def InlinePass : Pass<"pw-inline", "::mlir::ModuleOp"> {
  let summary = "Inlines every call into the public functions, and drops the private ones";
  let description = "Recursion, and a call tree too large to inline, are errors.";
}

def DecomposePass : Pass<"pw-decompose", "::mlir::func::FuncOp"> {
  let summary = "Replaces the ops that other pw ops define";
}

include "mlir/Pass/PassBase.td"

def PwToLinalgPass : Pass<"pw-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Converts pw to linalg, with every size and its checks in a prologue";
  let description = [{
    Where `?` sizes broadcast against each other, a function gets two forms. The
    first requires that they are equal. Its fallback, `@NAME.stretched`, lets any
    of them be 1 and reads that axis with a stride of 0.
  }];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect", "::pw::kernel::KernelDialect"
  ];
  let options = [
    Option<"equalForm", "equal", "bool", "true", "Write the form for equal sizes">,
    Option<"stretchedForm", "stretched", "bool", "true", "Write the form for stretched sizes">
  ];
}

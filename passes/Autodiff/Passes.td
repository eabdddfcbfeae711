include "mlir/Pass/PassBase.td"

def AutodiffPass : Pass<"pw-autodiff", "::mlir::ModuleOp"> {
  let summary = "Writes derivative functions in pw";
  let description = [{
    Replaces each `pw.vjp`, `pw.grad` and `pw.jvp` with a call of a function that
    it writes. With `func`, it also writes the pair `@NAME_forward` and
    `@NAME_backward`.
  }];
  let dependentDialects = ["::pw::PwDialect"];
  let options = [
    Option<"splitFunction", "func", "std::string", "", "Write the split pair of this function">,
    ListOption<"wrt", "wrt", "int64_t", "The pair's arguments to differentiate; by default every float">,
    Option<"keepArguments", "keep-arguments", "bool", "false",
           "Keep nothing but arguments for the backward, and recompute the rest">,
    Option<"inPlaceCotangents", "inplace-cotangents", "bool", "false",
           "Store gradients in the buffers of cotangents that are sure to have their shape">
  ];
}

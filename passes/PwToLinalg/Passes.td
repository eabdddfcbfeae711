include "mlir/Pass/PassBase.td"

def PwToLinalgPass : Pass<"pw-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Converts pw to linalg, with every size and its checks in a prologue";
  let description = [{
    Where `?` sizes broadcast against each other, a function gets two forms. The
    first requires that they are equal. Its fallback, `@NAME.stretched`, lets any
    of them be 1 and reads that axis with a stride of 0.

    ```mlir
    %y = pw.add %a, %b : tensor<?xf32>
    ```

    becomes, in the first form,

    ```mlir
    %same = arith.cmpi eq, %a_size, %b_size : index
    kernel.require %same, "'pw.add' op cannot broadcast {} with {}: ..."(%a_size, %b_size)
    %y = linalg.generic {...} ins(%a, %b : ...) outs(%empty : ...) {
    ^bb0(%0: f32, %1: f32, %out: f32):
      %2 = arith.addf %0, %1 : f32
      linalg.yield %2 : f32
    }
    ```
  }];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect", "::pw::kernel::KernelDialect"
  ];
  let options = [
    Option<"equalForm", "equal", "bool", "true", "Write the form for equal sizes">,
    Option<"stretchedForm", "stretched", "bool", "true", "Write the form for stretched sizes">
  ];
}

include "mlir/Pass/PassBase.td"

def SimplifyScalarsPass : Pass<"pw-simplify-scalars", "::mlir::func::FuncOp"> {
  let summary = "Folds and merges scalar work without changing a bit of any result";
  let options = [
    Option<"fast", "fast-math", "bool", "false", "Also allow the changes of --fast-math">
  ];
}

def ExpandMathPass : Pass<"pw-expand-math", "::mlir::ModuleOp"> {
  let summary = "Turns functions and 16-bit conversions into inline arithmetic";
  let description = [{
    Works on scalars and on vectors of any width. A function and its derivative
    expand to the same first steps, which are built once. Rare inputs call a
    scalar function that the pass adds to the module.
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::scf::SCFDialect"];
  let options = [
    Option<"hasFma", "fma", "bool", "true", "The target has a fused multiply-add">,
    Option<"hasRounding", "rounding", "bool", "true", "The target rounds floats to whole numbers">,
    Option<"hasF16", "f16", "bool", "true", "The target converts between f16 and f32">,
    Option<"hasAvx512", "avx512", "bool", "false", "Use AVX-512's scale and exponent instructions">,
    Option<"fast", "fast-math", "bool", "false", "Leave out the slow path for huge angles">
  ];
}

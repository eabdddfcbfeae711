include "mlir/Pass/PassBase.td"

def SimplifyScalarsPass : Pass<"pw-simplify-scalars", "::mlir::func::FuncOp"> {
  let summary = "Folds and merges scalar work without changing a bit of any result";
  let description = [{
    Fusion puts the scalars of many ops side by side. This folds them, merges
    equal ones, multiplies where it can instead of dividing by a power of two,
    and adds 0 only once: that does nothing but turn -0 into 0.

    ```mlir
    %quarter = arith.divf %x, %four : f32
    %once = arith.addf %quarter, %zero : f32
    %twice = arith.addf %once, %zero : f32
    ```

    becomes

    ```mlir
    %quarter = arith.mulf %x, %one_fourth : f32
    %once = arith.addf %quarter, %zero : f32
    ```

    With `fast-math`, it also multiplies by the reciprocal of any divisor that
    is constant along the inner loop, and lets LLVM contract the arithmetic.
  }];
  let options = [
    Option<"fast", "fast-math", "bool", "false", "Also allow the changes of --fast-math">
  ];
}

def ExpandMathPass : Pass<"pw-expand-math", "::mlir::ModuleOp"> {
  let summary = "Turns functions and 16-bit conversions into inline arithmetic";
  let description = [{
    Works on scalars and on vectors of any width. Each step is built once in a
    block, so a function and its derivative share what they have in common.

    ```mlir
    %sin = kernel.math sin(%x) : (f64) -> f64
    %cos = kernel.math cos(%x) : (f64) -> f64
    ```

    becomes one reduction of the angle, and two polynomials that serve both:

    ```mlir
    %a = math.absf %x : f64
    ...
    %huge = arith.cmpf olt, %limit, %a : f64
    %angle:3 = kernel.rarely %huge @pw.reduce_angle.f64(%a) else %rest, %error, %quadrant : ...
    %square = arith.mulf %angle#0, %angle#0 : f64
    ...
    ```

    Rare inputs take a *slow path*: a function on scalars that the pass adds to
    the module, once for each type. Conversions of f16 and bf16 become integer
    arithmetic where LLVM's own would flush subnormals or call a library.
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::scf::SCFDialect"];
  let options = [
    Option<"hasFma", "fma", "bool", "true", "The target has a fused multiply-add">,
    Option<"hasRounding", "rounding", "bool", "true", "The target rounds floats to whole numbers">,
    Option<"hasF16", "f16", "bool", "true", "The target converts between f16 and f32">,
    Option<"hasAvx512", "avx512", "bool", "false", "Use AVX-512's scale and exponent instructions">,
    Option<"fast", "fast-math", "bool", "false", "Leave out the slow path for huge angles">,
    Option<"isGpu", "gpu", "bool", "false", "Use a GPU's approximate instructions, and its rounding to bf16">
  ];
}

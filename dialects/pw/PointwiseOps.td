// Ops that compute each result element from one element of each operand.

#ifndef PW_DIALECTS_PW_POINTWISEOPS_TD
#define PW_DIALECTS_PW_POINTWISEOPS_TD

include "dialects/pw/Base.td"

class Pw_PointwiseOp<string mnemonic, string doc, dag operands,
                     list<Trait> traits = [Pw_Chain]>
    : Pw_Op<mnemonic, doc, traits # [Pw_Broadcasts, Pw_ShapeRule]> {
  let arguments = operands;
}

class Pw_UnaryOp<string mnemonic, string doc, Type type = Pw_Float,
                 list<Trait> traits = [Pw_Chain]>
    : Pw_PointwiseOp<mnemonic, doc, (ins type:$x), traits>;

class Pw_BinaryOp<string mnemonic, string doc, Type type = Pw_Number,
                  list<Trait> traits = [Pw_Chain]>
    : Pw_PointwiseOp<mnemonic, doc, (ins type:$a, type:$b), traits>;

class Pw_Folds { bit hasFolder = 1; }

//===----------------------------------------------------------------------===//
// Unary
//===----------------------------------------------------------------------===//

class Pw_StepOp<string mnemonic, string doc, Type type = Pw_Float>
    : Pw_UnaryOp<mnemonic, doc, type, [Pw_ZeroDerivative]>;

def Pw_AbsOp : Pw_UnaryOp<"abs", "Magnitude; its derivative at 0 is 0", Pw_Number>, Pw_Folds;
def Pw_NegOp : Pw_UnaryOp<"neg", "-x", Pw_Number>, Pw_Folds;
def Pw_SignOp : Pw_StepOp<"sign", "-1, 0 or 1; 0 for NaN", Pw_Number>;
def Pw_SqrOp : Pw_UnaryOp<"sqr", "x·x", Pw_Number>;
def Pw_SqrtOp : Pw_UnaryOp<"sqrt", "Square root">;
def Pw_RsqrtOp : Pw_UnaryOp<"rsqrt", "1 / sqrt(x)">;
def Pw_ReciprocalOp : Pw_UnaryOp<"reciprocal", "1 / x">;

def Pw_ExpOp : Pw_UnaryOp<"exp", "e to the power x">;
def Pw_Exp2Op : Pw_UnaryOp<"exp2", "2 to the power x">;
def Pw_Expm1Op : Pw_UnaryOp<"expm1", "exp(x) - 1, accurate near 0">;
def Pw_LogOp : Pw_UnaryOp<"log", "Natural logarithm">;
def Pw_Log2Op : Pw_UnaryOp<"log2", "Logarithm to base 2">;
def Pw_Log10Op : Pw_UnaryOp<"log10", "Logarithm to base 10">;
def Pw_Log1pOp : Pw_UnaryOp<"log1p", "log(1 + x), accurate near 0">;

def Pw_SinOp : Pw_UnaryOp<"sin", "Sine">;
def Pw_CosOp : Pw_UnaryOp<"cos", "Cosine">;
def Pw_TanOp : Pw_UnaryOp<"tan", "Tangent">;
def Pw_AsinOp : Pw_UnaryOp<"asin", "Inverse sine">;
def Pw_AcosOp : Pw_UnaryOp<"acos", "Inverse cosine">;
def Pw_AtanOp : Pw_UnaryOp<"atan", "Inverse tangent">;

def Pw_SinhOp : Pw_UnaryOp<"sinh", "Hyperbolic sine">;
def Pw_CoshOp : Pw_UnaryOp<"cosh", "Hyperbolic cosine">;
def Pw_TanhOp : Pw_UnaryOp<"tanh", "Hyperbolic tangent">;
def Pw_AsinhOp : Pw_UnaryOp<"asinh", "Inverse hyperbolic sine">;
def Pw_AcoshOp : Pw_UnaryOp<"acosh", "Inverse hyperbolic cosine">;
def Pw_AtanhOp : Pw_UnaryOp<"atanh", "Inverse hyperbolic tangent">;

def Pw_ErfOp : Pw_UnaryOp<"erf", "Error function">;
def Pw_ErfcOp : Pw_UnaryOp<"erfc", "1 - erf(x), accurate in the tail">;
def Pw_SigmoidOp : Pw_UnaryOp<"sigmoid", "1 / (1 + exp(-x))">;
def Pw_SoftplusOp : Pw_UnaryOp<"softplus", "log(1 + exp(x))">;

def Pw_FloorOp : Pw_StepOp<"floor", "Rounds down">;
def Pw_CeilOp : Pw_StepOp<"ceil", "Rounds up">;
def Pw_TruncOp : Pw_StepOp<"trunc", "Rounds towards zero">;
def Pw_RoundOp : Pw_StepOp<"round", "Rounds to nearest, ties away from zero">;
def Pw_RoundEvenOp : Pw_StepOp<"roundeven", "Rounds to nearest, ties to even">;
def Pw_FracOp : Pw_UnaryOp<"frac", "x - trunc(x)">;

def Pw_StopGradientOp : Pw_StepOp<"stop_gradient", "x, with derivative 0", Pw_Tensor>;

def Pw_CastOp : Pw_UnaryOp<"cast", "Converts to the result's element type", Pw_Tensor>, Pw_Folds {
  let description = [{
    Floats round to nearest. A float becomes an integer by truncation; it
    saturates, and NaN gives 0. A narrower integer wraps. Anything but zero
    becomes `true`.

    ```mlir
    %half = pw.cast %x : tensor<8xf32> -> tensor<8xf16>
    ```
  }];
  let extraClassDeclaration = [{
    ::mlir::Type inferElementType() { return getType().getElementType(); }
  }];
}

// Derivatives whose textbook formula loses the tails. Autodiff writes them, and
// each expands from the same intermediate values as its function.
def Pw_TanhSlopeOp : Pw_UnaryOp<"tanh_slope", "1 / cosh(x)², the derivative of tanh">;
def Pw_SigmoidSlopeOp : Pw_UnaryOp<"sigmoid_slope", "The derivative of sigmoid">;
def Pw_GaussianOp : Pw_UnaryOp<"gaussian", "exp(-x²), without rounding x²">;
def Pw_AsinSlopeOp : Pw_UnaryOp<"asin_slope", "1 / sqrt(1 - x²), the derivative of asin">;
def Pw_AtanSlopeOp : Pw_UnaryOp<"atan_slope", "1 / (1 + x²), the derivative of atan">;
def Pw_AsinhSlopeOp : Pw_UnaryOp<"asinh_slope", "1 / sqrt(1 + x²), the derivative of asinh">;
def Pw_AcoshSlopeOp : Pw_UnaryOp<"acosh_slope", "1 / sqrt(x² - 1), the derivative of acosh">;
def Pw_AtanhSlopeOp : Pw_UnaryOp<"atanh_slope", "1 / (1 - x²), the derivative of atanh">;
def Pw_PowSlopeOp : Pw_BinaryOp<"pow_slope", "b·pow(a, b - 1), and 0 where b is 0", Pw_Float>;

//===----------------------------------------------------------------------===//
// Binary
//===----------------------------------------------------------------------===//

def Pw_AddOp : Pw_BinaryOp<"add", "a + b">, Pw_Folds;
def Pw_SubOp : Pw_BinaryOp<"sub", "a - b">, Pw_Folds;
def Pw_MulOp : Pw_BinaryOp<"mul", "a·b">, Pw_Folds;
def Pw_DivOp : Pw_BinaryOp<"div", "a / b; integers truncate, and give 0 where b is 0">, Pw_Folds;
def Pw_PowOp : Pw_BinaryOp<"pow", "a to the power b">, Pw_Folds {
  let description = [{
    Floats follow C99. Integers wrap, and a negative exponent gives the
    truncated reciprocal.
  }];
}
def Pw_HypotOp : Pw_BinaryOp<"hypot", "sqrt(a² + b²), without overflow on the way", Pw_Float>;
def Pw_FmodOp : Pw_BinaryOp<"fmod", "Remainder of a / b with the sign of a">;
def Pw_RemainderOp : Pw_BinaryOp<"remainder", "Remainder of a / b with the sign of b">;
def Pw_Atan2Op : Pw_PointwiseOp<"atan2", "The angle of the point (x, y)",
    (ins Pw_Float:$y, Pw_Float:$x)>;

class Pw_ExtremumOp<string mnemonic, string doc>
    : Pw_PointwiseOp<mnemonic, doc, (ins Pw_Number:$a, Pw_Number:$b, UnitAttr:$split_ties)> {
  let description = [{
    NaN wins, and -0 is less than +0. At a tie the derivative goes to `b`, or
    half to each operand with `split_ties`.
  }];
}
def Pw_MaxOp : Pw_ExtremumOp<"max", "The greater operand">;
def Pw_MinOp : Pw_ExtremumOp<"min", "The lesser operand">;

//===----------------------------------------------------------------------===//
// Logic
//===----------------------------------------------------------------------===//

class Pw_GivesBool {
  code extraClassDeclaration = [{
    ::mlir::Type inferElementType() { return ::mlir::IntegerType::get(getContext(), 1); }
  }];
}

class Pw_CompareOp<string mnemonic, string doc>
    : Pw_BinaryOp<mnemonic, doc, Pw_Tensor, []>, Pw_GivesBool;

def Pw_EqOp : Pw_CompareOp<"eq", "a = b">;
def Pw_NeOp : Pw_CompareOp<"ne", "a ≠ b; true for NaN">;
def Pw_LtOp : Pw_CompareOp<"lt", "a < b">;
def Pw_LeOp : Pw_CompareOp<"le", "a ≤ b">;
def Pw_GtOp : Pw_CompareOp<"gt", "a > b">;
def Pw_GeOp : Pw_CompareOp<"ge", "a ≥ b">;
def Pw_IsNanOp : Pw_UnaryOp<"isnan", "Whether x is NaN", Pw_Number, []>, Pw_GivesBool;
def Pw_IsFiniteOp : Pw_UnaryOp<"isfinite", "Whether x is neither infinite nor NaN", Pw_Number, []>, Pw_GivesBool;

def Pw_AndOp : Pw_BinaryOp<"and", "Bitwise and", Pw_Bits, []>;
def Pw_OrOp : Pw_BinaryOp<"or", "Bitwise or", Pw_Bits, []>;
def Pw_XorOp : Pw_BinaryOp<"xor", "Bitwise exclusive or", Pw_Bits, []>;
def Pw_NotOp : Pw_UnaryOp<"not", "Bitwise complement", Pw_Bits, []>, Pw_Folds;

def Pw_SelectOp : Pw_PointwiseOp<"select", "a where the condition holds, else b",
    (ins Pw_Bool:$condition, Pw_Tensor:$a, Pw_Tensor:$b)> {
  let description = [{
    What is not chosen adds exactly 0 to every derivative, even where it is
    infinite or NaN.
  }];
}

//===----------------------------------------------------------------------===//
// Compound
//===----------------------------------------------------------------------===//

def Pw_ClampOp : Pw_PointwiseOp<"clamp", "min(max(x, low), high); x keeps the derivative at the bounds",
    (ins Pw_Number:$x, Pw_Number:$low, Pw_Number:$high)>;
def Pw_LerpOp : Pw_PointwiseOp<"lerp", "a + weight·(b - a), exact at weights 0 and 1",
    (ins Pw_Float:$a, Pw_Float:$b, Pw_Float:$weight)>;
def Pw_AxpyOp : Pw_PointwiseOp<"axpy", "x + alpha·y",
    (ins Pw_Number:$x, Pw_Number:$y, Pw_Number:$alpha)>;
def Pw_AddcmulOp : Pw_PointwiseOp<"addcmul", "t + scale·a·b",
    (ins Pw_Number:$t, Pw_Number:$a, Pw_Number:$b, Pw_Number:$scale)>;
def Pw_AddcdivOp : Pw_PointwiseOp<"addcdiv", "t + scale·a / b",
    (ins Pw_Number:$t, Pw_Number:$a, Pw_Number:$b, Pw_Number:$scale)>;

#endif // PW_DIALECTS_PW_POINTWISEOPS_TD

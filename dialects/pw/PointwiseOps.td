// Pointwise arithmetic and logic.

#ifndef PW_DIALECTS_PW_POINTWISEOPS_TD
#define PW_DIALECTS_PW_POINTWISEOPS_TD

include "dialects/pw/PointwiseBase.td"

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def Pw_AddOp : Pw_BinaryOp<"add", "a + b", ["seed", "seed"]>,
    Pw_Folds, Pw_Spelt<"np.add", "", "Add(a, b)"> {
  let pythonBody = "logical_on_bools('add', 'or', a, b)";
}
def Pw_SubOp : Pw_BinaryOp<"sub", "a - b", ["seed", "-seed"]>,
    Pw_Folds, Pw_Spelt<"np.subtract", "", "Sub(a, b)">;
def Pw_MulOp : Pw_BinaryOp<"mul", "a·b", ["seed * b", "seed * a"]>,
    Pw_Folds, Pw_Spelt<"np.multiply", "mul", "Mul(a, b)"> {
  let pythonBody = "logical_on_bools('mul', 'and', a, b)";
}
def Pw_DivOp : Pw_BinaryOp<"div", "a / b", ["seed / b", "seed * (result / -b)"]>,
    Pw_Folds, Pw_Spelt<"np.divide", "", "Div(a, b)"> {
  let description = "The op truncates integers, and gives 0 where `b` is 0. Python divides them as `f64`.";
  let pythonBody = "record('div', [a, b], lambda element: element if is_float(element) else 'f64')";
}
def Pw_NegOp : Pw_UnaryOp<"neg", "-x", "-seed", Pw_Number>,
    Pw_Folds, Pw_Spelt<"np.negative", "neg", "Neg(x)">;
def Pw_AbsOp : Pw_UnaryOp<"abs", "Magnitude", "seed * sign(x)", Pw_Number>,
    Pw_Folds, Pw_Spelt<"np.absolute", "abs", "Abs(x)">;
def Pw_SignOp : Pw_StepOp<"sign", "-1, 0 or 1; 0 for NaN", Pw_Number>,
    Pw_Spelt<"", "sign", "Where(Equal(x, x), Sign(x), 0)">;
def Pw_CopysignOp : Pw_BinaryOp<"copysign", "The magnitude of a with the sign of b",
    ["seed * (sign(a) * copysign(1, b))", "0"], Pw_Float>,
    Pw_Expands<1>,
    Pw_Spelt<"np.copysign", "copysign", "Mul(Abs(a), Where(Or(Less(b, 0), Less(Div(1, b), 0)), -1, 1))">;
def Pw_SqrOp : Pw_UnaryOp<"sqr", "x·x", "2 * seed * x", Pw_Number>,
    Pw_Spelt<"np.square", "", "Mul(x, x)">;
def Pw_ReciprocalOp : Pw_UnaryOp<"reciprocal", "1 / x", "-seed * result * result">,
    Pw_Spelt<"", "reciprocal", "Reciprocal(x)">;

// For a remainder a - n·b, rounding recovers the n that it was made with.
class Pw_RestOp<string mnemonic, string doc>
    : Pw_BinaryOp<mnemonic, doc, ["seed", "seed * roundeven(result / b - a / b)"]>;
def Pw_FmodOp : Pw_RestOp<"fmod", "Remainder of a / b with the sign of a">,
    Pw_Expands, Pw_Spelt<"np.fmod", "", "Mod(a, b, fmod=1)">;
def Pw_RemainderOp : Pw_RestOp<"remainder", "Remainder of a / b with the sign of b">,
    Pw_Expands, Pw_Spelt<"np.remainder", "", "">;

class Pw_ExtremumOp<string mnemonic, string doc, string logical>
    : Pw_PointwiseOp<mnemonic, doc, (ins Pw_Number:$a, Pw_Number:$b, UnitAttr:$split_ties), [],
                     [Pw_Chain, Pw_Omitting]> {
  let description = [{
    NaN wins, and -0 is less than +0. At a tie the derivative goes to `b`, or
    half to each operand with `split_ties`.
  }];
  let pythonBody = "logical_on_bools('" # mnemonic # "', '" # logical # "', a, b)";
}
def Pw_MaxOp : Pw_ExtremumOp<"max", "The greater operand", "or">, Pw_Spelt<"", "", "Max(a, b)">;
def Pw_MinOp : Pw_ExtremumOp<"min", "The lesser operand", "and">, Pw_Spelt<"", "", "Min(a, b)">;

//===----------------------------------------------------------------------===//
// Rounding and converting
//===----------------------------------------------------------------------===//

class Pw_RoundingOp<string mnemonic, string doc>
    : Pw_StepOp<mnemonic, doc>, Pw_Expands<2> {
  let pythonBody = "rounding('" # mnemonic # "', x)";
}
def Pw_FloorOp : Pw_RoundingOp<"floor", "Rounds down">,
    Pw_Spelt<"np.floor", "floor", "Floor(x)">;
def Pw_CeilOp : Pw_RoundingOp<"ceil", "Rounds up">,
    Pw_Spelt<"np.ceil", "ceil", "Ceil(x)">;
def Pw_TruncOp : Pw_RoundingOp<"trunc", "Rounds towards zero">,
    Pw_Spelt<"np.trunc", "trunc", "Where(Less(x, 0), Ceil(x), Floor(x))">;
def Pw_RoundOp : Pw_RoundingOp<"round", "Rounds to nearest, ties away from zero">;
def Pw_RoundEvenOp : Pw_RoundingOp<"roundeven", "Rounds to nearest, ties to even">,
    Pw_Spelt<"", "", "Round(x)">;
def Pw_FracOp : Pw_UnaryOp<"frac", "x - trunc(x)", "seed">,
    Pw_Expands<2>, Pw_Spelt<"", "frac", "Sub(x, trunc(x))">;

def Pw_StopGradientOp : Pw_StepOp<"stop_gradient", "x, with derivative 0", Pw_Tensor>,
    Pw_Spelt<"", "", "x">;

def Pw_CastOp : Pw_UnaryOp<"cast", "Converts to the result's element type", "seed", Pw_Tensor>, Pw_Folds {
  let python = "";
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

//===----------------------------------------------------------------------===//
// Logic
//===----------------------------------------------------------------------===//

class Pw_TestOp<string mnemonic, string doc, dag operands>
    : Pw_PointwiseOp<mnemonic, doc, operands, [], []> {
  let extraClassDeclaration = [{
    ::mlir::Type inferElementType() { return ::mlir::IntegerType::get(getContext(), 1); }
  }];
}

class Pw_CompareOp<string mnemonic, string doc>
    : Pw_TestOp<mnemonic, doc, (ins Pw_Tensor:$a, Pw_Tensor:$b)> {
  let pythonBody = "comparison('" # mnemonic # "', a, b)";
}
def Pw_EqOp : Pw_CompareOp<"eq", "a = b">, Pw_Spelt<"np.equal", "", "Equal(a, b)">;
def Pw_NeOp : Pw_CompareOp<"ne", "a ≠ b; true for NaN">, Pw_Spelt<"np.not_equal", "", "Not(Equal(a, b))">;
def Pw_LtOp : Pw_CompareOp<"lt", "a < b">, Pw_Spelt<"np.less", "", "">;
def Pw_LeOp : Pw_CompareOp<"le", "a ≤ b">, Pw_Spelt<"np.less_equal", "", "">;
def Pw_GtOp : Pw_CompareOp<"gt", "a > b">, Pw_Spelt<"np.greater", "", "">;
def Pw_GeOp : Pw_CompareOp<"ge", "a ≥ b">, Pw_Spelt<"np.greater_equal", "", "">;

class Pw_ClassifyOp<string mnemonic, string doc>
    : Pw_TestOp<mnemonic, doc, (ins Pw_Number:$x)> {
  let pythonBody = "record('" # mnemonic # "', [x], as_float, 'i1')";
}
def Pw_IsNanOp : Pw_ClassifyOp<"isnan", "Whether x is NaN">,
    Pw_Spelt<"np.isnan", "", "Not(Equal(x, x))">;
def Pw_IsFiniteOp : Pw_ClassifyOp<"isfinite", "Whether x is neither infinite nor NaN">,
    Pw_Spelt<"np.isfinite", "", "Equal(Sub(x, x), 0)">;

class Pw_BitwiseOp<string mnemonic, string doc, dag operands = (ins Pw_Bits:$a, Pw_Bits:$b)>
    : Pw_PointwiseOp<mnemonic, doc, operands, [], []> {
  let python = "bitwise_" # mnemonic;
}
def Pw_AndOp : Pw_BitwiseOp<"and", "Bitwise and">, Pw_Spelt<"np.bitwise_and", "bitwise_and", "">;
def Pw_OrOp : Pw_BitwiseOp<"or", "Bitwise or">, Pw_Spelt<"np.bitwise_or", "bitwise_or", "">;
def Pw_XorOp : Pw_BitwiseOp<"xor", "Bitwise exclusive or">, Pw_Spelt<"np.bitwise_xor", "bitwise_xor", "">;
def Pw_NotOp : Pw_BitwiseOp<"not", "Bitwise complement", (ins Pw_Bits:$x)>,
    Pw_Folds, Pw_Spelt<"np.invert", "bitwise_not", "">;

def Pw_SelectOp : Pw_PointwiseOp<"select", "a where the condition holds, else b",
    (ins Pw_Bool:$condition, Pw_Tensor:$a, Pw_Tensor:$b), [], [Pw_Chain, Pw_Gated]> {
  let description = [{
    What is not chosen adds exactly 0 to every derivative, even where it is
    infinite or NaN.
  }];
  let python = "";
}

//===----------------------------------------------------------------------===//
// Compound
//===----------------------------------------------------------------------===//

def Pw_ClampOp : Pw_PointwiseOp<"clamp", "min(max(x, low), high); x keeps the derivative at the bounds",
    (ins Pw_Number:$x, Pw_Number:$low, Pw_Number:$high), [], [Pw_Chain, Pw_Omitting]>,
    Pw_Spelt<"", "", "Min(Max(x, low), high)"> {
  let python = "";
}
def Pw_LerpOp : Pw_PointwiseOp<"lerp", "a + weight·(b - a), exact at weights 0 and 1",
    (ins Pw_Float:$a, Pw_Float:$b, Pw_Float:$weight),
    ["seed * (1 - weight)", "seed * weight", "select(isfinite(b - a), seed * (b - a), seed * b - seed * a)"]>,
    Pw_Expands<2>, Pw_Spelt<"", "lerp", "">;
def Pw_AxpyOp : Pw_PointwiseOp<"axpy", "x + alpha·y",
    (ins Pw_Number:$x, Pw_Number:$y, Pw_Number:$alpha),
    ["seed", "seed * alpha", "seed * y"]>,
    Pw_Expands<2>, Pw_Spelt<"", "", "Add(x, Mul(alpha, y))">;
def Pw_FusedMultiplyAddOp : Pw_PointwiseOp<"fma", "a·b + c, rounded once on every processor",
    (ins Pw_Float:$a, Pw_Float:$b, Pw_Float:$c), ["seed * b", "seed * a", "seed"]>,
    Pw_Expands<2>, Pw_Spelt<"", "", "Add(Mul(a, b), c)">;
def Pw_AddcmulOp : Pw_PointwiseOp<"addcmul", "t + scale·a·b",
    (ins Pw_Number:$t, Pw_Number:$a, Pw_Number:$b, Pw_Number:$scale),
    ["seed", "seed * (scale * b)", "seed * (scale * a)", "seed * (a * b)"]>,
    Pw_Expands<2>, Pw_Spelt<"", "", "Add(t, Mul(scale, Mul(a, b)))">;
def Pw_AddcdivOp : Pw_PointwiseOp<"addcdiv", "t + scale·a / b",
    (ins Pw_Number:$t, Pw_Number:$a, Pw_Number:$b, Pw_Number:$scale),
    ["seed", "seed * (scale / b)", "seed * (addcdiv(-0.0, a, b, scale) / -b)", "seed * (a / b)"]>,
    Pw_Expands<8>, Pw_Spelt<"", "", "Add(t, Mul(scale, Div(a, b)))"> {
  let pythonBody = "record('addcdiv', [t, a, b, scale], as_float)";
}

#endif // PW_DIALECTS_PW_POINTWISEOPS_TD

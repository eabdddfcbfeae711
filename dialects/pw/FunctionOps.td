// The elementary functions.

#ifndef PW_DIALECTS_PW_FUNCTIONOPS_TD
#define PW_DIALECTS_PW_FUNCTIONOPS_TD

include "dialects/pw/PointwiseBase.td"

//===----------------------------------------------------------------------===//
// Powers and logarithms
//===----------------------------------------------------------------------===//

def Pw_SqrtOp : Pw_UnaryOp<"sqrt", "Square root", "0.5 * seed / result">,
    Pw_Spelt<"np.sqrt", "sqrt", "Sqrt(x)">;
def Pw_RsqrtOp : Pw_UnaryOp<"rsqrt", "1 / sqrt(x)", "seed * (-0.5 * result / x)">,
    Pw_Expands, Pw_Spelt<"", "rsqrt", "Reciprocal(Sqrt(x))">;
def Pw_CbrtOp : Pw_UnaryOp<"cbrt", "Cube root", "unless(isInfinite(x), seed / (3 * result * result))">,
    Pw_Expands<25>, Pw_Spelt<"np.cbrt", "", "Mul(Sign(x), Pow(Abs(x), 1 / 3))">;
def Pw_PowOp : Pw_BinaryOp<"pow", "a to the power b">,
    Pw_Folds, Pw_Expands<signature = "numbers">, Pw_Spelt<"np.power", "", "Pow(a, b)"> {
  let description = [{
    Floats follow C99. Integers wrap, and a negative exponent gives the
    truncated reciprocal. The derivative by `a` is 0 where `b` is 0, and that
    by `b` is 0 where `a` is 0.
  }];
  let python = "";
}
def Pw_HypotOp : Pw_BinaryOp<"hypot", "sqrt(a² + b²), without overflow on the way",
    ["unless(eq(result, 0), seed * (a / result))", "unless(eq(result, 0), seed * (b / result))"], Pw_Float>,
    Pw_Expands, Pw_Spelt<"np.hypot", "hypot", "">;

def Pw_ExpOp : Pw_UnaryOp<"exp", "e to the power x", "seed * result">,
    Pw_Expands, Pw_Spelt<"np.exp", "exp", "Exp(x)">;
def Pw_Exp2Op : Pw_UnaryOp<"exp2", "2 to the power x", "seed * ln2 * result">,
    Pw_Expands, Pw_Spelt<"np.exp2", "exp2", "Pow(2, x)">;
def Pw_Expm1Op : Pw_UnaryOp<"expm1", "exp(x) - 1, accurate near 0", "seed * exp(x)">,
    Pw_Expands, Pw_Spelt<"np.expm1", "expm1", "">;
def Pw_LogOp : Pw_UnaryOp<"log", "Natural logarithm", "seed / x">,
    Pw_Expands, Pw_Spelt<"np.log", "log", "Log(x)">;
def Pw_Log2Op : Pw_UnaryOp<"log2", "Logarithm to base 2", "seed * log2e / x">,
    Pw_Expands, Pw_Spelt<"np.log2", "log2", "Div(Log(x), math.log(2))">;
def Pw_Log10Op : Pw_UnaryOp<"log10", "Logarithm to base 10", "seed * log10e / x">,
    Pw_Expands, Pw_Spelt<"np.log10", "log10", "Div(Log(x), math.log(10))">;
def Pw_Log1pOp : Pw_UnaryOp<"log1p", "log(1 + x), accurate near 0", "seed / (1 + x)">,
    Pw_Expands, Pw_Spelt<"np.log1p", "log1p", "">;
def Pw_SigmoidOp : Pw_LevellingOp<"sigmoid", "1 / (1 + exp(-x))", "unlessFlat(seed, sigmoid_slope(x))">,
    Pw_Expands, Pw_Spelt<"scipy.special.expit", "sigmoid", "Reciprocal(Add(Exp(Neg(x)), 1))">;
def Pw_SoftplusOp : Pw_LevellingOp<"softplus", "log(1 + exp(x))", "unlessFlat(seed, sigmoid(x))">,
    Pw_Expands, Pw_Spelt<"", "", "Add(Max(x, 0), log1p(Exp(Neg(Abs(x)))))">;

//===----------------------------------------------------------------------===//
// Circular and hyperbolic functions
//===----------------------------------------------------------------------===//

def Pw_SinOp : Pw_UnaryOp<"sin", "Sine", "seed * cos(x)">,
    Pw_Expands, Pw_Spelt<"np.sin", "sin", "Sin(x)">;
def Pw_CosOp : Pw_UnaryOp<"cos", "Cosine", "-(seed * sin(x))">,
    Pw_Expands, Pw_Spelt<"np.cos", "cos", "Cos(x)">;
def Pw_TanOp : Pw_UnaryOp<"tan", "Tangent", "seed * (1 + sqr(result))">,
    Pw_Expands, Pw_Spelt<"np.tan", "tan", "Tan(x)">;
def Pw_AsinOp : Pw_UnaryOp<"asin", "Inverse sine", "seed * asin_slope(x)">,
    Pw_Expands, Pw_Spelt<"np.arcsin", "asin", "Asin(x)">;
def Pw_AcosOp : Pw_UnaryOp<"acos", "Inverse cosine", "-(seed * asin_slope(x))">,
    Pw_Expands, Pw_Spelt<"np.arccos", "acos", "Acos(x)">;
def Pw_AtanOp : Pw_LevellingOp<"atan", "Inverse tangent", "unlessFlat(seed, atan_slope(x))">,
    Pw_Expands, Pw_Spelt<"np.arctan", "atan", "Atan(x)">;
def Pw_Atan2Op : Pw_PointwiseOp<"atan2", "The angle of the point (x, y); its derivatives at the origin are 0",
    (ins Pw_Float:$y, Pw_Float:$x)>,
    Pw_Expands, Pw_Spelt<"np.arctan2", "atan2", "">;

def Pw_SinhOp : Pw_UnaryOp<"sinh", "Hyperbolic sine", "seed * cosh(x)">,
    Pw_Expands, Pw_Spelt<"np.sinh", "sinh", "Sinh(x)">;
def Pw_CoshOp : Pw_UnaryOp<"cosh", "Hyperbolic cosine", "seed * sinh(x)">,
    Pw_Expands, Pw_Spelt<"np.cosh", "cosh", "Cosh(x)">;
def Pw_TanhOp : Pw_UnaryOp<"tanh", "Hyperbolic tangent", "seed * tanh_slope(x)">,
    Pw_Expands, Pw_Spelt<"np.tanh", "tanh", "Tanh(x)">;
def Pw_AsinhOp : Pw_UnaryOp<"asinh", "Inverse hyperbolic sine", "seed * asinh_slope(x)">,
    Pw_Expands, Pw_Spelt<"np.arcsinh", "asinh", "Asinh(x)">;
def Pw_AcoshOp : Pw_UnaryOp<"acosh", "Inverse hyperbolic cosine", "seed * acosh_slope(x)">,
    Pw_Expands, Pw_Spelt<"np.arccosh", "acosh", "Acosh(x)">;
def Pw_AtanhOp : Pw_UnaryOp<"atanh", "Inverse hyperbolic tangent", "seed * atanh_slope(x)">,
    Pw_Expands, Pw_Spelt<"np.arctanh", "atanh", "Atanh(x)">;

//===----------------------------------------------------------------------===//
// Slopes
//===----------------------------------------------------------------------===//

let python = "", description = Pw_AboutSlopes in {
  def Pw_TanhSlopeOp : Pw_UnaryOp<"tanh_slope", "1 / cosh(x)², the derivative of tanh",
      "-2 * (seed * tanh(x)) * result">,
      Pw_Expands, Pw_Spelt<"", "", "Mul(sigmoid_slope(Add(x, x)), 4)">;
  def Pw_SigmoidSlopeOp : Pw_UnaryOp<"sigmoid_slope", "The derivative of sigmoid",
      "-seed * tanh(0.5 * x) * result">,
      Pw_Expands;
  def Pw_GaussianOp : Pw_UnaryOp<"gaussian", "exp(-x²), without rounding x²",
      "-2 * seed * (x * result)">,
      Pw_Expands, Pw_Spelt<"", "", "Exp(Neg(Mul(x, x)))">;
  def Pw_AsinSlopeOp : Pw_UnaryOp<"asin_slope", "1 / sqrt(1 - x²), the derivative of asin",
      "seed * (x * result * result * result)">,
      Pw_Expands, Pw_Spelt<"", "", "Reciprocal(Sqrt(Mul(Sub(1, x), Add(1, x))))">;
  def Pw_AtanSlopeOp : Pw_UnaryOp<"atan_slope", "1 / (1 + x²), the derivative of atan",
      "-(seed * (2 * (x * result) * result))">,
      Pw_Expands, Pw_Spelt<"", "", "Reciprocal(Add(Mul(x, x), 1))">;
  def Pw_AsinhSlopeOp : Pw_UnaryOp<"asinh_slope", "1 / sqrt(1 + x²), the derivative of asinh",
      "unless(isInfinite(x), -(seed * (x * result * result * result)))">,
      Pw_Expands, Pw_Spelt<"", "", "Reciprocal(hypot(x, Identity(1)))">;
  def Pw_AcoshSlopeOp : Pw_UnaryOp<"acosh_slope", "1 / sqrt(x² - 1), the derivative of acosh",
      "unless(isInfinite(x), -(seed * (x * result * result * result)))">,
      Pw_Expands, Pw_Spelt<"", "", "Reciprocal(Mul(Sqrt(Sub(x, 1)), Sqrt(Add(x, 1))))">;
  def Pw_AtanhSlopeOp : Pw_UnaryOp<"atanh_slope", "1 / (1 - x²), the derivative of atanh",
      "seed * (2 * (x * result) * result)">,
      Pw_Expands, Pw_Spelt<"", "", "Reciprocal(Mul(Sub(1, x), Add(1, x)))">;
  def Pw_PowSlopeOp : Pw_BinaryOp<"pow_slope", "b·pow(a, b - 1), and 0 where b is 0", [], Pw_Float>,
      Pw_Expands, Pw_Spelt<"", "", "Where(Equal(b, 0), 0, Mul(b, Pow(a, Sub(b, 1))))">;
}

#endif // PW_DIALECTS_PW_FUNCTIONOPS_TD

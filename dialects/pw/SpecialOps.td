// The special functions.

#ifndef PW_DIALECTS_PW_SPECIALOPS_TD
#define PW_DIALECTS_PW_SPECIALOPS_TD

include "dialects/pw/PointwiseBase.td"

// A family of functions of x. Each member's derivative is written with the next.
class Pw_FamilyOp<string mnemonic, string doc, string rule>
    : Pw_PointwiseOp<mnemonic, doc, (ins Pw_Float:$n, Pw_Float:$x), ["0", rule]>;

//===----------------------------------------------------------------------===//
// Special functions
//===----------------------------------------------------------------------===//

def Pw_ErfOp : Pw_LevellingOp<"erf", "Error function", "unlessFlat(seed * (2 * inv_sqrtpi), gaussian(x))">,
    Pw_Expands, Pw_Spelt<"scipy.special.erf", "erf", "Erf(x)">;
def Pw_ErfcOp : Pw_LevellingOp<"erfc", "1 - erf(x), accurate in the tail",
    "unlessFlat(seed * (-2 * inv_sqrtpi), gaussian(x))">,
    Pw_Expands, Pw_Spelt<"scipy.special.erfc", "erfc", "">;
def Pw_ErfcxOp : Pw_LevellingOp<"erfcx", "exp(x²)·erfc(x)",
    "unlessFlat(seed, -sqrt2 * tail_ratio(1, sqrt2 * x) * result)">,
    Pw_Expands<40>, Pw_Spelt<"scipy.special.erfcx", "special_erfcx", "">;
def Pw_ErfinvOp : Pw_UnaryOp<"erfinv", "The inverse of erf", "seed * erfinv_slope(x)">,
    Pw_Expands<50>, Pw_Spelt<"scipy.special.erfinv", "erfinv", "">;

def Pw_NdtrOp : Pw_LevellingOp<"ndtr", "The standard normal distribution function", "unlessFlat(seed, ndtr_slope(x))">,
    Pw_Expands<55>, Pw_Spelt<"scipy.special.ndtr", "", "">;
def Pw_LogNdtrOp : Pw_LevellingOp<"log_ndtr", "log(ndtr(x)), accurate in both tails",
    "unlessFlat(seed, log_ndtr_slope(x))">,
    Pw_Expands<85>, Pw_Spelt<"scipy.special.log_ndtr", "special_log_ndtr", "">;
def Pw_NdtriOp : Pw_UnaryOp<"ndtri", "The inverse of ndtr", "seed * ndtri_slope(x)">,
    Pw_Expands<50>, Pw_Spelt<"scipy.special.ndtri", "special_ndtri", "">;

def Pw_LgammaOp : Pw_UnaryOp<"lgamma", "The logarithm of the gamma function's magnitude", "seed * digamma(x)">,
    Pw_Expands<70>, Pw_Spelt<"scipy.special.gammaln", "lgamma", "">;
def Pw_DigammaOp : Pw_UnaryOp<"digamma", "The derivative of lgamma", "seed * polygamma(1, x)">,
    Pw_Expands<60>, Pw_Spelt<"scipy.special.psi", "digamma", ""> {
  let description = "It is -∞ at 0, ∞ at -0, and NaN at the other poles.";
}
def Pw_PolygammaOp : Pw_FamilyOp<"polygamma", "Derivative n of digamma", "seed * polygamma(n + 1, x)">,
    Pw_Expands<100> {
  let description = [{
    `n` is a whole number from 0 to 170; any other gives NaN. At a pole the
    result is ∞ for an odd `n`, and -∞ for an even one above 0.
  }];
}

def Pw_I0eOp : Pw_UnaryOp<"i0e", "The modified Bessel function I₀(x), over exp(abs(x))",
    "seed * i0e_derivative(1, x)">,
    Pw_Expands<50>, Pw_Spelt<"scipy.special.i0e", "special_i0e", "">;
def Pw_I1eOp : Pw_UnaryOp<"i1e", "The modified Bessel function I₁(x), over exp(abs(x))", "seed * i1e_slope(x)">,
    Pw_Expands<50>, Pw_Spelt<"scipy.special.i1e", "special_i1e", "">;

// x / y is 0 at x = 0 by itself, and masking it there would lose its derivative by x.
def Pw_XlogyOp : Pw_PointwiseOp<"xlogy", "x·log(y); 0 where x is 0, unless y is NaN",
    (ins Pw_Float:$x, Pw_Float:$y), ["seed * log(y)", "unless(eq(x, 0) & eq(y, 0), seed * (x / y))"]>,
    Pw_Expands<25>,
    Pw_Spelt<"scipy.special.xlogy", "xlogy", "Where(And(Equal(x, 0), Equal(y, y)), 0, Mul(x, Log(y)))">;
def Pw_Xlog1pyOp : Pw_PointwiseOp<"xlog1py", "x·log1p(y); 0 where x is 0, unless y is NaN",
    (ins Pw_Float:$x, Pw_Float:$y), ["seed * log1p(y)", "unless(eq(x, 0) & eq(y, -1), seed * (x / (1 + y)))"]>,
    Pw_Expands<30>,
    Pw_Spelt<"scipy.special.xlog1py", "special_xlog1py", "Where(And(Equal(x, 0), Equal(y, y)), 0, Mul(x, log1p(y)))">;
def Pw_LogaddexpOp : Pw_BinaryOp<"logaddexp", "log(exp(a) + exp(b)); its derivatives are 0 where both are -∞",
    ["seed * logaddexp_slope(a, b)", "seed * logaddexp_slope(b, a)"], Pw_Float>,
    Pw_Expands<50>,
    Pw_Spelt<"np.logaddexp", "logaddexp", "Add(Max(a, b), softplus(Where(Equal(a, b), 0, Neg(Abs(Sub(a, b))))))">;

//===----------------------------------------------------------------------===//
// Slopes
//===----------------------------------------------------------------------===//

let python = "", description = Pw_AboutSlopes in {
  def Pw_ErfinvSlopeOp : Pw_UnaryOp<"erfinv_slope", "The derivative of erfinv",
      "seed * (2 * erfinv(x) * result * result)">,
      Pw_Expands<40>;
  def Pw_NdtrSlopeOp : Pw_UnaryOp<"ndtr_slope", "The standard normal density",
      "-seed * (x * result)">,
      Pw_Expands, Pw_Spelt<"", "", "Div(Exp(Mul(Mul(x, -0.5), x)), math.sqrt(2 * math.pi))">;
  def Pw_LogNdtrSlopeOp : Pw_UnaryOp<"log_ndtr_slope", "The derivative of log_ndtr",
      // Below 0 the result is tail_ratio(1, -x) - x. The other form's derivatives would cancel there.
      "-seed * select(x < 0, 1 + tail_ratio(1, -x) * (tail_ratio(1, -x) - tail_ratio(2, -x)), "
      # "tail_ratio(1, -x) * result)">,
      Pw_Expands<60>;
  def Pw_NdtriSlopeOp : Pw_UnaryOp<"ndtri_slope", "The derivative of ndtri",
      "seed * (ndtri(x) * result * result)">,
      Pw_Expands<40>;
  def Pw_TailRatioOp : Pw_FamilyOp<"tail_ratio", "n / (x + (n + 1) / (x + …)), a ratio of moments of the normal tail",
      "seed * (result * (result - tail_ratio(n + 1, x)))">,
      Pw_Expands<100>;
  def Pw_I0eDerivativeOp : Pw_FamilyOp<"i0e_derivative", "Derivative n of i0e; 0 at 0 for an odd n",
      "seed * i0e_derivative(n + 1, x)">,
      Pw_Expands<100>;
  def Pw_I1eSlopeOp : Pw_UnaryOp<"i1e_slope", "The derivative of i1e",
      "seed * (sign(x) * i0e_derivative(2, x) + i0e_derivative(3, x))">,
      Pw_Expands<50>;
  def Pw_LogaddexpSlopeOp : Pw_BinaryOp<"logaddexp_slope", "sigmoid(a - b), without rounding a - b",
      ["seed * (result * logaddexp_slope(b, a))", "-seed * (result * logaddexp_slope(b, a))"], Pw_Float>,
      Pw_Expands<30>,
      Pw_Spelt<"", "", "Where(Equal(a, -math.inf), 0, sigmoid(Where(Equal(a, b), 0, Sub(a, b))))">;
}

#endif // PW_DIALECTS_PW_SPECIALOPS_TD

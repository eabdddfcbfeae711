// Scalar work that the arith and math dialects lack. Ops.td includes it.

def Kernel_Function : Kernel_Enum<"Function", [
  "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan",
  "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
  "erf", "erfc", "sigmoid", "softplus", "floor", "ceil", "trunc", "frac", "round", "roundeven",
  "tanh_slope", "sigmoid_slope", "gaussian", "asin_slope", "atan_slope", "asinh_slope",
  "acosh_slope", "atanh_slope", "pow_slope", "pow", "hypot", "fmod", "remainder", "atan2",
  "lerp", "axpy", "rand", "randn", "randperm"]>;

def Kernel_MathOp : Kernel_Op<"math", "A function that --pw-expand-math turns into arithmetic",
    [Pure, Elementwise]> {
  let description = [{
    Each means what the pw op of that name does. `rand` and `randn` take a seed
    and an index, and `randperm` the length as well. The math dialect would not
    do: its folders call the host's libm, which rounds differently.
  }];
  let arguments = (ins Kernel_Function:$function, Variadic<AnyType>:$inputs);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$function `(` $inputs `)` attr-dict `:` functional-type($inputs, $result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// About as many simple instructions as its expansion takes.
    int64_t getCost();
  }];
}

def Kernel_Instruction : Kernel_Enum<"Instruction", ["scale", "exponent", "mantissa", "rsqrt_estimate"]>;

def Kernel_Avx512Op : Kernel_Op<"avx512", "An AVX-512 instruction, at any width",
    [Pure, Elementwise, SameOperandsAndResultType]> {
  let description = [{
    `scale(x, n)` is x·2^floor(n). `exponent(x)` is floor(log2|x|). `mantissa(x)`
    lies in [0.75, 1.5), and is NaN below zero. `rsqrt_estimate` has 14 bits.
  }];
  let arguments = (ins Kernel_Instruction:$instruction, Variadic<AnyType>:$inputs);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$instruction `(` $inputs `)` attr-dict `:` type($result)";
}

def Kernel_RarelyOp : Kernel_Op<"rarely", "Calls a scalar function where a rare condition holds",
    [Pure, Elementwise, AttrSizedOperandSegments]> {
  let description = "Elsewhere the results are `usual`. The function has no effects.";
  let arguments = (ins AnyType:$condition, FlatSymbolRefAttr:$callee,
                       Variadic<AnyType>:$inputs, Variadic<AnyType>:$usual);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $condition $callee `(` $inputs `)` `else` $usual attr-dict `:` functional-type(operands, results)
  }];
}

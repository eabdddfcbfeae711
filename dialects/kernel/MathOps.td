// Scalar work that the arith and math dialects lack. Ops.td includes it.

include "mlir/IR/SymbolInterfaces.td"

// Its cases are generated from the pw ops that have Pw_Expands.
def Kernel_Function : SignlessIntegerAttrBase<I32, "the number of a function"> {
  let returnType = "::pw::kernel::Function";
  let convertFromStorage = "static_cast<::pw::kernel::Function>($_self.getInt())";
  let constBuilderCall = "$_builder.getI32IntegerAttr(static_cast<int32_t>($0))";
}

def Kernel_MathOp : Kernel_Op<"math", "A function that --pw-expand-math turns into arithmetic",
    [Pure, Elementwise]> {
  let description = [{
    Each means what the pw op of that name does, on f32 or f64. `rand` and
    `randn` take a seed and an index, and `randperm` the length as well. The math
    dialect would not do: its folders call the host's libm, which rounds
    differently.
  }];
  let arguments = (ins Kernel_Function:$function, Variadic<AnyType>:$inputs);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    custom<Function>($function) `` `(` $inputs `)` attr-dict `:` functional-type($inputs, $result)
  }];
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
  let hasVerifier = 1;
}

def Kernel_RarelyOp : Kernel_Op<"rarely", "Calls a scalar function where a rare condition holds",
    [Pure, Elementwise, AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let description = "Elsewhere the results are `usual`. The function has no effects.";
  let arguments = (ins AnyType:$condition, FlatSymbolRefAttr:$callee,
                       Variadic<AnyType>:$inputs, Variadic<AnyType>:$usual);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    $condition $callee `(` $inputs `)` `else` $usual attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

// Ops that ask for the derivative of a function.

#ifndef PW_DIALECTS_PW_DERIVATIVEOPS_TD
#define PW_DIALECTS_PW_DERIVATIVEOPS_TD

include "dialects/pw/Base.td"
include "mlir/IR/SymbolInterfaces.td"

class Pw_DerivativeOp<string mnemonic, string doc, string details, string example>
    : Op<Pw_Dialect, mnemonic, [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = doc;
  let description = details # "\n\n```mlir\n" # example # "\n```";
  let arguments = (ins Variadic<Pw_Tensor>:$inputs, FlatSymbolRefAttr:$callee, DenseI64ArrayAttr:$wrt);
  let results = (outs Variadic<Pw_Tensor>:$outputs);
  let assemblyFormat = [{
    $callee `(` $inputs `)` `wrt` $wrt attr-dict `:` functional-type($inputs, $outputs)
  }];
}

def Pw_VjpOp : Pw_DerivativeOp<"vjp", "Reverse-mode derivative",
    "Takes the callee's arguments, then a cotangent for each float result. "
    "Gives its results, then a gradient for each argument in `wrt`.",
    "%y, %dx = pw.vjp @f(%x, %dy) wrt [0]\n"
    "    : (tensor<8xf32>, tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>)">;

def Pw_GradOp : Pw_DerivativeOp<"grad", "Value and gradient of a scalar function",
    "Takes the callee's arguments. Gives its one scalar result, then a gradient "
    "for each argument in `wrt`.",
    "%loss, %dx = pw.grad @f(%x) wrt [0] : (tensor<8xf32>) -> (tensor<f32>, tensor<8xf32>)">;

def Pw_JvpOp : Pw_DerivativeOp<"jvp", "Forward-mode derivative",
    "Takes the callee's arguments, then a tangent for each argument in `wrt`. "
    "Gives its results, then a tangent for each float result.",
    "%y, %dy = pw.jvp @f(%x, %dx) wrt [0]\n"
    "    : (tensor<8xf32>, tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>)">;

#endif // PW_DIALECTS_PW_DERIVATIVEOPS_TD

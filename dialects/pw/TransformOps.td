// Ops that ask for the derivative of a function, or apply it to a batch.

#ifndef PW_DIALECTS_PW_TRANSFORMOPS_TD
#define PW_DIALECTS_PW_TRANSFORMOPS_TD

include "dialects/pw/Base.td"
include "mlir/IR/SymbolInterfaces.td"

//===----------------------------------------------------------------------===//
// Derivatives and batches
//===----------------------------------------------------------------------===//

// `positions` names the attribute that holds the positions of arguments.
class Pw_TransformOp<string mnemonic, string doc, string details, string example, string positions = "wrt">
    : Op<Pw_Dialect, mnemonic, [Pure, Pw_Transform, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = doc;
  let description = details # "\n\n```mlir\n" # example # "\n```";
  let arguments = !con((ins Variadic<Pw_Tensor>:$inputs, FlatSymbolRefAttr:$callee),
                       !dag(ins, [DenseI64ArrayAttr], [positions]));
  let results = (outs Variadic<Pw_Tensor>:$outputs);
  let assemblyFormat = "$callee `(` $inputs `)` `" # positions # "` $" # positions #
                       " attr-dict `:` functional-type($inputs, $outputs)";
  code declarations = "";
  let extraClassDeclaration = declarations # [{
    ::pw::Transform getTransform() { return ::pw::Transform::}] # mnemonic # [{; }
    ::llvm::ArrayRef<int64_t> getPositions() { return getProperties().}] # positions # [{; }
  }];
}

def Pw_VjpOp : Pw_TransformOp<"vjp", "Reverse-mode derivative",
    "Takes the callee's arguments, then a cotangent for each float result. "
    "Gives its results, then a gradient for each argument in `wrt`.",
    "%y, %dx = pw.vjp @f(%x, %dy) wrt [0]\n"
    "    : (tensor<8xf32>, tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>)">;

def Pw_GradOp : Pw_TransformOp<"grad", "Value and gradient of a scalar function",
    "Takes the callee's arguments. Gives its one scalar result, then a gradient "
    "for each argument in `wrt`.",
    "%loss, %dx = pw.grad @f(%x) wrt [0] : (tensor<8xf32>) -> (tensor<f32>, tensor<8xf32>)">;

def Pw_JvpOp : Pw_TransformOp<"jvp", "Forward-mode derivative",
    "Takes the callee's arguments, then a tangent for each argument in `wrt`. "
    "Gives its results, then a tangent for each float result.",
    "%y, %dy = pw.jvp @f(%x, %dx) wrt [0]\n"
    "    : (tensor<8xf32>, tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>)">;

class Pw_JacobianOp<string mnemonic, string doc, string element> : Pw_TransformOp<mnemonic, doc,
    "Takes the callee's arguments. Gives its results, then for each float result a block for each argument "
    "in `wrt`, with the result's axes and then the argument's. Its elements have the type of the " # element # ".",
    "%y, %dy_dx = pw." # mnemonic # " @f(%x) wrt [0] : (tensor<3xf32>) -> (tensor<2xf32>, tensor<2x3xf32>)">;

def Pw_JacrevOp : Pw_JacobianOp<"jacrev", "Jacobian by reverse mode, a row at a time", "argument">;
def Pw_JacfwdOp : Pw_JacobianOp<"jacfwd", "Jacobian by forward mode, a column at a time", "result">;

def Pw_VmapOp : Pw_TransformOp<"vmap", "Applies a function to each example of a batch",
    "The arguments in `over` have the batch as a first axis, and so has every result. "
    "All examples share the other arguments.",
    "%ys = pw.vmap @f(%xs, %w) over [0] : (tensor<?x3xf32>, tensor<3xf32>) -> tensor<?xf32>", "over"> {
  let declarations = [{
    /// The first size that the type of a mapped operand gives, or `?`.
    int64_t getBatchSize();
  }];
}

#endif // PW_DIALECTS_PW_TRANSFORMOPS_TD

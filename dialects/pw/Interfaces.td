// What the passes ask of a pw op.

#ifndef PW_DIALECTS_PW_INTERFACES_TD
#define PW_DIALECTS_PW_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Pw_Interface<string name> : OpInterface<name> {
  let cppNamespace = "::pw";
}

def Pw_ShapeRule : Pw_Interface<"ShapeRuleOpInterface"> {
  let description = [{
    One rule gives an op's result type to the parser, the verifier and the
    run-time checks of `?` sizes.
  }];
  let methods = [
    InterfaceMethod<"The result's shape. Clashes are reported to `solver`.",
      "::pw::Shape", "inferShape", (ins "::pw::ShapeSolver &":$solver), "",
      "return ::pw::inferPointwiseShape($_op, solver);">,
    InterfaceMethod<"The result's element type.",
      "::mlir::Type", "inferElementType", (ins), "",
      "return ::pw::inferCommonElementType($_op);">
  ];
  let verify = "return ::pw::verifyResultType($_op);";
}

def Pw_Pointwise : Pw_Interface<"PointwiseOpInterface"> {
  let description = [{
    A differentiable op with a diagonal Jacobian, so that one partial derivative
    for each operand serves forward and reverse mode.
  }];
  let methods = [
    InterfaceMethod<"The seed times the partial derivative; null for 0.",
      "::pw::Expr", "chain", (ins "const ::pw::Partial &":$p)>
  ];
}

def Pw_Structural : Pw_Interface<"StructuralOpInterface"> {
  let description = [{
    A differentiable op that moves or combines elements, and so has a transpose.
  }];
  let methods = [
    InterfaceMethod<"The operand's cotangent, from the result's in `p.seed`.",
      "::pw::Expr", "pullBack", (ins "const ::pw::Partial &":$p)>,
    InterfaceMethod<[{
        The result's tangent, from one for each operand; null stands for 0.
        By default the op is linear.
      }], "::pw::Expr", "pushForward",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::ValueRange":$tangents), "",
      "return ::pw::pushForwardLinear($_op, builder, tangents);">
  ];
}

def Pw_Decomposable : Pw_Interface<"DecomposableOpInterface"> {
  let description = [{
    An op that other pw ops define. It needs no derivative or lowering.
  }];
  let methods = [
    InterfaceMethod<"Builds the result.",
      "::pw::Expr", "decompose", (ins "::mlir::OpBuilder &":$builder)>
  ];
}

#endif // PW_DIALECTS_PW_INTERFACES_TD

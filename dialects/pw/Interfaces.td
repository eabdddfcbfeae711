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
    An op that other pw ops define. It needs no lowering. If it has a derivative
    rule, it stays whole until derivatives and batches are written.
  }];
  let methods = [
    InterfaceMethod<"Builds the result.",
      "::pw::Expr", "decompose", (ins "::mlir::OpBuilder &":$builder)>
  ];
}

def Pw_Gate : Pw_Interface<"GateOpInterface"> {
  let description = [{
    An op that shuts out some elements of an operand: they add exactly 0 to every
    derivative, even where they are infinite or NaN. A pointwise op with a gate
    passes the other elements on unchanged.
  }];
  let methods = [
    InterfaceMethod<"Where the operand counts; null for everywhere.",
      "::pw::Expr", "getGate", (ins "const ::pw::Partial &":$p)>
  ];
}

def Pw_Omitting : Pw_Interface<"OmittingOpInterface"> {
  let description = [{
    An op that leaves out some elements of an operand, as a slice or a maximum
    does. Its derivative rule gives those exactly 0 and the others a positive
    weight, so applying the rule to ones shows which elements count.
  }];
  let methods = [
    InterfaceMethod<"Whether it may leave out elements of this operand.",
      "bool", "omits", (ins "unsigned":$operand), "", "return true;">
  ];
}

def Pw_Reach : Pw_Interface<"ReachOpInterface"> {
  let description = [{
    A structural op whose derivative has weights that may be negative or 0, so
    that its rules cannot tell which elements a derivative reaches. Both methods
    take f32 weights that are positive where there is a derivative, and give the
    same for the other side, in a shape that broadcasts; null for everywhere.
  }];
  let methods = [
    InterfaceMethod<"For the operand, from the result's in `p.seed`.",
      "::pw::Expr", "reachBack", (ins "const ::pw::Partial &":$p)>,
    InterfaceMethod<"For the result, from those of the operands that have a tangent.",
      "::pw::Expr", "reachForward",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::ValueRange":$weights)>
  ];
}

def Pw_Window : Pw_Interface<"WindowOpInterface"> {
  let description = "An op that gives a run of its first operand along one axis.";
  let methods = [
    InterfaceMethod<"The run; nothing if its place depends on a `?`.",
      "std::optional<::pw::AxisRange>", "getWindow">
  ];
}

def Pw_Indexing : Pw_Interface<"IndexingOpInterface"> {
  let description = "An op whose last operands pick elements of its first.";
  let methods = [
    InterfaceMethod<"One for each axis that is picked from.", "::mlir::OperandRange", "getIndices">,
    InterfaceMethod<"The first such axis, as written.", "uint64_t", "getAxis">,
    InterfaceMethod<"How many leading axes the indices share with the tensor.", "uint64_t", "getBatch">,
    InterfaceMethod<"Whether an index may be out of range.", "bool", "getDrops">
  ];
}

def Pw_Batching : Pw_Interface<"BatchingOpInterface"> {
  let description = [{
    An op that `pw.vmap` can apply to a whole batch. Pointwise ops need no rule.
  }];
  let methods = [
    InterfaceMethod<[{
        The results for all examples, along a new first axis. By default the
        same op on mapped operands, with `axis` or `axes` moved up by one.
      }], "::pw::Expr", "batch", (ins "const ::pw::Batch &":$b), "",
      "return ::pw::batchAlongAxes(b);">
  ];
}

def Pw_Control : Pw_Interface<"ControlOpInterface"> {
  let description = "An op that runs functions, its *bodies*, as often as it decides.";
  let methods = [
    InterfaceMethod<"Their names.", "::llvm::SmallVector<::mlir::FlatSymbolRefAttr, 2>", "getBodies">
  ];
}

def Pw_Loop : Pw_Interface<"LoopOpInterface"> {
  let description = "A control op whose body takes the carries, a slice of each input, and the shared tensors.";
  let methods = [
    InterfaceMethod<"The body.", "::mlir::FlatSymbolRefAttr", "getCalleeAttr">,
    InterfaceMethod<"What the first step starts from.", "::mlir::OperandRange", "getCarries">,
    InterfaceMethod<"The tensors whose first axis is the steps.", "::mlir::OperandRange", "getInputs">,
    InterfaceMethod<"The tensors that every step gets whole.", "::mlir::OperandRange", "getShared">,
    InterfaceMethod<"The number of steps, if it is stated.", "::mlir::Value", "getSteps">,
    InterfaceMethod<"Whether the last step comes first.", "bool", "getReverse">,
    InterfaceMethod<"Whether a gradient keeps what it needs of every step.", "bool", "getWholeTape">,
    InterfaceMethod<"The scalar that says how many of the steps run; null if all do.",
      "::mlir::Value", "getCount", (ins), "", "return nullptr;">
  ];
}

def Pw_Transform : Pw_Interface<"TransformOpInterface"> {
  let description = "A call of a function that a pass derives from the callee.";
  let methods = [
    InterfaceMethod<"How it is derived.", "::pw::Transform", "getTransform">,
    InterfaceMethod<"The function that it is derived from.",
      "::mlir::FlatSymbolRefAttr", "getCalleeAttr">,
    InterfaceMethod<"The arguments to differentiate by, or to map.",
      "::llvm::ArrayRef<int64_t>", "getPositions">
  ];
}

#endif // PW_DIALECTS_PW_INTERFACES_TD

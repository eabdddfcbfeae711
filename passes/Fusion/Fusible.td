include "mlir/IR/OpBase.td"

def FusibleOpInterface : OpInterface<"FusibleOpInterface"> {
  let cppNamespace = "::pw::fusion";
  let description = [{
    An op on tensors that fusion and the tiler can work with. Fusible.h explains
    the kinds of op, and Models/ has the implementations.

    The defaults describe a root whose operands and result have one shape. Such
    an op only has to say which dimensions it needs whole, and how it is written
    into a kernel.
  }];

  let methods = [
    // Form and shape.

    InterfaceMethod<"Why fusion cannot read this op; empty if it can.",
      "::llvm::StringRef", "checkForm", (ins), "", "return {};">,
    InterfaceMethod<"The sizes of a result whose type has a `?`.",
      "::pw::kernel::Shape", "getResultShape",
      (ins "unsigned":$number, "::pw::kernel::Sizes &":$sizes), "",
      "return getShape($_op->getOperand(0), sizes);">,
    InterfaceMethod<"The sizes of the loop nest that computes the result.",
      "::pw::kernel::Shape", "getIterationShape",
      (ins "::pw::kernel::Sizes &":$sizes), "",
      "return getShape($_op->getResult(0), sizes);">,

    // The kind of op.

    InterfaceMethod<"Whether the op computes nothing, and its result is only read from a buffer.",
      "bool", "isInMemory", (ins), "", "return false;">,
    InterfaceMethod<"Whether the op only changes the indices of its first operand.",
      "bool", "isLayout", (ins), "", "return false;">,
    InterfaceMethod<"Whether any kernel can compute an element where it needs it.",
      "bool", "isPointwise", (ins), "", "return false;">,
    InterfaceMethod<"Whether one kernel must produce the whole result.",
      "bool", "isRoot", (ins), "", "return true;">,
    InterfaceMethod<[{
        The dimensions along which an element of the result may depend on every
        element of the operands, as in a running sum or a sort. They become the
        row of the op's kernel, and the tiler does not cut them.
      }],
      "::llvm::SmallVector<int64_t>", "getWholeDims", (ins), "", "return {};">,
    InterfaceMethod<"The operand whose buffer the op updates in place, or null.",
      "::mlir::OpOperand *", "getUpdatedOperand", (ins), "", "return nullptr;">,

    // Fusion.

    InterfaceMethod<"For a layout op: the element of its source that is `element` of its result.",
      "::pw::fusion::Element", "getSourceElement",
      (ins "::pw::fusion::Element":$element, "unsigned":$rank,
           "::pw::kernel::Sizes &":$sizes), "",
      [{ llvm_unreachable("only a layout op has a source"); }]>,
    InterfaceMethod<"For a pointwise op: about how many simple instructions an element takes.",
      "int64_t", "getElementCost", (ins), "", "return 1;">,
    InterfaceMethod<[{
        Completes the op's node in a trial, and asks the trial for the elements
        of the operands. `loops` gives the op's loop indices in terms of the
        kernel's axes. The node starts out as the element at those indices.
      }],
      "void", "addToKernel",
      (ins "::pw::fusion::Trial &":$trial, "::pw::fusion::Node &":$node,
           "const ::pw::fusion::Point &":$loops), "",
      "addWithWholeDims($_op, trial, node, loops);">,
    InterfaceMethod<[{
        Builds the scalar of the op's node. An op that updates an operand may
        give null, after loading all that `writeUpdate` will need.
      }],
      "::mlir::Value", "writeElement",
      (ins "::pw::fusion::KernelWriter &":$writer, "const ::pw::fusion::Node &":$node), "",
      [{ llvm_unreachable("the op is never a node of a kernel"); }]>,
    InterfaceMethod<"Takes the place of the root's store, if `writeElement` gave null.",
      "void", "writeUpdate",
      (ins "::pw::fusion::KernelWriter &":$writer, "const ::pw::fusion::Node &":$node), "",
      [{ llvm_unreachable("the op updates no operand"); }]>,

    // Tiling.

    InterfaceMethod<"The ways in which the op can run on a range of one axis.",
      "::llvm::SmallVector<::pw::fusion::Cut>", "listCuts",
      (ins "::pw::kernel::Sizes &":$sizes), "",
      "return cutOutsideWholeDims($_op);">,
    InterfaceMethod<"Whether the op, applied to sums, gives the sum of its results on the terms.",
      "bool", "isAdditive", (ins), "", "return false;">,
    InterfaceMethod<[{
        A copy of the op on a range. `operands` are cut already, and `shape` is
        that of the new result, whose type the caller adjusts. `scalars` maps
        the indices that the op uses.
      }],
      "::mlir::Value", "cloneForRange",
      (ins "::mlir::ImplicitLocOpBuilder &":$builder, "::mlir::ValueRange":$operands,
           "const ::pw::kernel::Shape &":$shape, "const ::mlir::IRMapping &":$scalars), "",
      "return cloneOnOperands($_op, builder, operands, scalars);">,
  ];
}

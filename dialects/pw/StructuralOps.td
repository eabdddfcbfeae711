// Ops that broadcast, reduce, rearrange or construct tensors.

#ifndef PW_DIALECTS_PW_STRUCTURALOPS_TD
#define PW_DIALECTS_PW_STRUCTURALOPS_TD

include "dialects/pw/Base.td"

class Pw_StructuralOp<string mnemonic, string doc, dag operands,
                      list<Trait> traits = [Pw_Linear]>
    : Pw_Op<mnemonic, doc, traits # [Pw_OwnShape]> {
  let arguments = operands;
}

//===----------------------------------------------------------------------===//
// Broadcast
//===----------------------------------------------------------------------===//

class Pw_LikeOp<string mnemonic, string doc, Type type = Pw_Tensor, list<Trait> traits = []>
    : Pw_StructuralOp<mnemonic, doc, (ins type:$x, Pw_Tensor:$like),
                      traits # [Pw_Linear, Pw_TakesLike, Pw_ShapedLike<1>, Pw_OwnBatching]> {
  let hasFolder = 1;
}

def Pw_ExpandOp : Pw_LikeOp<"expand", "Stretches x to the shape of like">;
def Pw_UnexpandOp : Pw_LikeOp<"unexpand", "Sums x down to the shape of like", Pw_Number, [Pw_Costly]>;
def Pw_ConformOp : Pw_LikeOp<"conform", "x, which must have exactly the shape of like"> {
  let description = [{
    Autodiff writes it, so that a seed of the wrong size is an error instead of
    a broadcast.
  }];
}

def Pw_CheckSizeOp : Pw_StructuralOp<"check_size", "x, which must have the given size along an axis",
    (ins Pw_Tensor:$x, Index:$size, I64Attr:$axis), [Pw_Linear, Pw_ShapedLike<0>, Pw_BatchesAlongAxes]> {
  let description = [{
    `pw.vmap` writes it, so that batches of different lengths are an error
    instead of a broadcast.
  }];
}

def Pw_AlignOp : Pw_StructuralOp<"align", "Pads the shape of x with 1s to the rank of like",
    (ins Pw_Tensor:$x, Pw_Tensor:$like, OptionalAttr<I64Attr>:$axis,
         OptionalAttr<StrAttr>:$axis_name, OptionalAttr<StrAttr>:$order),
    [Pw_Decomposes, Pw_TakesLike]> {
  let description = [{
    The first axis of `x` lands on `axis`, or on the letter `axis_name` of
    `order`, by default `"NCHW"`. With neither, the last axes meet.

    ```mlir
    %bias = pw.align %b, %image axis_name "C" : tensor<3xf32>, tensor<8x3x32x32xf32>
    ```
  }];
}

//===----------------------------------------------------------------------===//
// Reduce
//===----------------------------------------------------------------------===//

class Pw_ReduceOp<string mnemonic, string doc, Type type, Trait rule,
                  list<Trait> traits = []>
    : Pw_StructuralOp<mnemonic, doc,
        (ins type:$x, DenseI64ArrayAttr:$axes, UnitAttr:$keep_dims),
        traits # [rule, Pw_Costly, Pw_BatchesAlongAxes]> {
  let description = [{
    Reduces over `axes`, which `keep_dims` leaves in the result with size 1.
    An empty list reduces nothing.

    ```mlir
    %rows = pw.}] # mnemonic # [{ %x axes [-1] keep_dims : tensor<?x768xf32>
    ```
  }];
}

def Pw_SumOp : Pw_ReduceOp<"sum", "Blocked sum", Pw_Number, Pw_Linear>;
def Pw_MeanOp : Pw_ReduceOp<"mean", "Arithmetic mean", Pw_Float, Pw_Linear>;
def Pw_ReduceMaxOp : Pw_ReduceOp<"reduce_max",
    "Greatest element of axes that are not empty; ties share the derivative", Pw_Number, Pw_NonLinear, [Pw_Omitting]>;
def Pw_ReduceMinOp : Pw_ReduceOp<"reduce_min",
    "Least element of axes that are not empty; ties share the derivative", Pw_Number, Pw_NonLinear, [Pw_Omitting]>;
def Pw_FiniteMaxOp : Pw_ReduceOp<"finite_max",
    "Greatest element, or 0 if there is none or it is not finite; derivative 0", Pw_Float, Pw_ZeroDerivative>;

//===----------------------------------------------------------------------===//
// Softmax
//===----------------------------------------------------------------------===//

defvar Pw_SoftmaxRules = [Pw_Decomposes, Pw_Gated, Pw_OwnReach];

def Pw_LogSumExpOp : Pw_ReduceOp<"logsumexp",
    "log(sum(exp(x))), without overflow; -inf for nothing but -inf", Pw_Float, Pw_NonLinear, Pw_SoftmaxRules>;

class Pw_NormalizeOp<string mnemonic, string doc>
    : Pw_StructuralOp<mnemonic, doc, (ins Pw_Float:$x, DenseI64ArrayAttr:$axes),
        Pw_SoftmaxRules # [Pw_NonLinear, Pw_ShapedLike<0>, Pw_Costly, Pw_BatchesAlongAxes]> {
  let description = [{
    An entry of -inf has weight 0 and adds 0 to every derivative, even in a row
    of nothing else. A row with +inf or NaN is all NaN.

    ```mlir
    %y = pw.}] # mnemonic # [{ %x axes [-1] : tensor<?x768xf32>
    ```
  }];
}

def Pw_SoftmaxOp : Pw_NormalizeOp<"softmax", "exp(x) / sum(exp(x)), without overflow">;
def Pw_LogSoftmaxOp : Pw_NormalizeOp<"log_softmax", "x - logsumexp(x)">;

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

def Pw_ReshapeOp : Pw_StructuralOp<"reshape", "The same elements, in row-major order, in the result's shape",
    (ins Pw_Tensor:$x, Variadic<Index>:$sizes), [Pw_Linear, Pw_StatesResult, Pw_OwnBatching]> {
  let hasFolder = 1;
}
def Pw_TransposeOp : Pw_StructuralOp<"transpose", "Axis i of the result is axis permutation[i] of x",
    (ins Pw_Tensor:$x, DenseI64ArrayAttr:$permutation), [Pw_Linear, Pw_OwnBatching]>;
def Pw_SliceOp : Pw_StructuralOp<"slice", "Elements start to stop - 1 along an axis",
    (ins Pw_Tensor:$x, I64Attr:$axis, I64Attr:$start, I64Attr:$stop),
    [Pw_Linear, Pw_BatchesAlongAxes, Pw_Omitting, DeclareOpInterfaceMethods<Pw_Window>]> {
  let description = "A negative bound counts from the end. A bound outside the axis is an error.";
}
def Pw_DynamicSliceOp : Pw_StructuralOp<"dynamic_slice", "A slice whose start and length are computed from sizes",
    (ins Pw_Tensor:$x, Index:$start, Index:$length, I64Attr:$axis), [Pw_Linear, Pw_BatchesAlongAxes, Pw_Omitting]>;
def Pw_SubsampleOp : Pw_StructuralOp<"subsample", "Elements 0, step, 2·step and so on along an axis",
    (ins Pw_Tensor:$x, I64Attr:$axis, I64Attr:$step), [Pw_Linear, Pw_BatchesAlongAxes, Pw_Omitting]>;
def Pw_ReverseOp : Pw_StructuralOp<"reverse", "The elements in reverse order along some axes",
    (ins Pw_Tensor:$x, DenseI64ArrayAttr:$axes), [Pw_Linear, Pw_ShapedLike<0>, Pw_BatchesAlongAxes]>;
def Pw_ConcatOp : Pw_StructuralOp<"concat", "Joins tensors along an axis",
    (ins Variadic<Pw_Tensor>:$parts, I64Attr:$axis), [Pw_Linear, Pw_BatchesAlongAxes]>;
def Pw_PadOp : Pw_StructuralOp<"pad", "x, with copies of a scalar before and after it along each axis",
    (ins Pw_Tensor:$x, Pw_Tensor:$value, DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high), [Pw_Decomposes]> {
  let description = [{
    ```mlir
    %framed = pw.pad %image, %zero low [0, 1, 1] high [0, 1, 1] : tensor<3x?x?xf32>, tensor<f32>
    ```
  }];
}

class Pw_TriangleOp<string mnemonic, string doc>
    : Pw_StructuralOp<mnemonic, doc,
        (ins Pw_Tensor:$x, DefaultValuedOptionalAttr<I64Attr, "0">:$diagonal), [Pw_Decomposes]>;
def Pw_TrilOp : Pw_TriangleOp<"tril", "Zeroes the last two axes where column - row > diagonal">;
def Pw_TriuOp : Pw_TriangleOp<"triu", "Zeroes the last two axes where column - row < diagonal">;

//===----------------------------------------------------------------------===//
// Construct
//===----------------------------------------------------------------------===//

def Pw_ConstantOp : Op<Pw_Dialect, "constant",
    [ConstantLike, Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A literal tensor";
  let description = [{
    ```mlir
    %half = pw.constant 0.5 : f32
    %rgb = pw.constant dense<[0.299, 0.587, 0.114]> : tensor<3xf32>
    ```
  }];
  let arguments = (ins Builtin_DenseIntOrFPElementsAttr:$value);
  let results = (outs Pw_Tensor:$result);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
}

class Pw_ConstructOp<string mnemonic, string doc, dag operands, list<Trait> traits = []>
    : Pw_StructuralOp<mnemonic, doc, operands, traits # [Pw_StatesResult]> {
  let extraClassDeclaration = [{
    ::mlir::Type inferElementType() { return getType().getElementType(); }
  }];
}

def Pw_ZerosOp : Pw_ConstructOp<"zeros", "All 0", (ins Variadic<Index>:$sizes)>;
def Pw_OnesOp : Pw_ConstructOp<"ones", "All 1", (ins Variadic<Index>:$sizes)>;
def Pw_EyeOp : Pw_ConstructOp<"eye", "1 on the diagonal of the last two axes, else 0",
    (ins Variadic<Index>:$sizes), [Pw_Decomposes]>;
def Pw_IotaOp : Pw_ConstructOp<"iota", "Each element's position along an axis",
    (ins Variadic<Index>:$sizes, I64Attr:$axis)>;
def Pw_FromSizeOp : Pw_ConstructOp<"from_size", "A size as a scalar tensor", (ins Index:$size)>;

class Pw_RandomOp<string mnemonic, string doc, Type type, list<Trait> traits = []>
    : Pw_ConstructOp<mnemonic, doc, (ins RankedTensorOf<[I64]>:$seed, Variadic<Index>:$sizes),
                     traits # [Pw_OwnBatching]> {
  let description = [{
    A pure function of the seed and of each element's row-major index, through
    Philox4x32-10. A seed with axes gives one draw for each of its elements, and
    the result's shape starts with its own.
  }];
  let results = (outs type:$result);
}
def Pw_RandOp : Pw_RandomOp<"rand", "Uniform in [0, 1)", Pw_Float>, Pw_Expands<100, "draw">;
def Pw_RandnOp : Pw_RandomOp<"randn", "Standard normal", Pw_Float>, Pw_Expands<100, "draw">;
def Pw_RandpermOp : Pw_RandomOp<"randperm", "A permutation of 0 to n - 1", RankedTensorOf<[I64]>, [Pw_Costly]>,
    Pw_Expands<100, "shuffle">;

#endif // PW_DIALECTS_PW_STRUCTURALOPS_TD

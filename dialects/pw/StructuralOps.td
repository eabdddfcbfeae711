// Ops that broadcast, reduce, rearrange, construct or multiply tensors.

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

class Pw_LikeOp<string mnemonic, string doc, Type type = Pw_Tensor>
    : Pw_StructuralOp<mnemonic, doc, (ins type:$x, Pw_Tensor:$like),
                      [Pw_Linear, Pw_TakesLike]> {
  let hasFolder = 1;
}

def Pw_ExpandOp : Pw_LikeOp<"expand", "Stretches x to the shape of like">;
def Pw_UnexpandOp : Pw_LikeOp<"unexpand", "Sums x down to the shape of like", Pw_Number>;
def Pw_ConformOp : Pw_LikeOp<"conform", "x, which must have exactly the shape of like"> {
  let description = [{
    Autodiff writes it, so that a seed of the wrong size is an error instead of
    a broadcast.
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

class Pw_ReduceOp<string mnemonic, string doc, Type type, Trait rule>
    : Pw_StructuralOp<mnemonic, doc,
        (ins type:$x, DenseI64ArrayAttr:$axes, UnitAttr:$keep_dims), [rule]> {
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
    "Greatest element of axes that are not empty; ties share the derivative", Pw_Number, Pw_NonLinear>;
def Pw_ReduceMinOp : Pw_ReduceOp<"reduce_min",
    "Least element of axes that are not empty; ties share the derivative", Pw_Number, Pw_NonLinear>;

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

def Pw_ReshapeOp : Pw_StructuralOp<"reshape", "The same elements, in row-major order, in the result's shape",
    (ins Pw_Tensor:$x, Variadic<Index>:$sizes), [Pw_Linear, Pw_StatesResult]> {
  let hasFolder = 1;
}
def Pw_TransposeOp : Pw_StructuralOp<"transpose", "Axis i of the result is axis permutation[i] of x",
    (ins Pw_Tensor:$x, DenseI64ArrayAttr:$permutation)>;
def Pw_SliceOp : Pw_StructuralOp<"slice", "Elements start to stop - 1 along an axis",
    (ins Pw_Tensor:$x, I64Attr:$axis, I64Attr:$start, I64Attr:$stop)> {
  let description = "A negative bound counts from the end. A bound outside the axis is an error.";
}
def Pw_DynamicSliceOp : Pw_StructuralOp<"dynamic_slice", "A slice whose start and length are computed from sizes",
    (ins Pw_Tensor:$x, Index:$start, Index:$length, I64Attr:$axis)>;
def Pw_ConcatOp : Pw_StructuralOp<"concat", "Joins tensors along an axis",
    (ins Variadic<Pw_Tensor>:$parts, I64Attr:$axis)>;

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

class Pw_RandomOp<string mnemonic, string doc, Type type>
    : Pw_ConstructOp<mnemonic, doc, (ins 0DTensorOf<[I64]>:$seed, Variadic<Index>:$sizes)> {
  let description = [{
    A pure function of the seed and of each element's row-major index, through
    Philox4x32-10.
  }];
  let results = (outs type:$result);
}
def Pw_RandOp : Pw_RandomOp<"rand", "Uniform in [0, 1)", Pw_Float>, Pw_Expands<46, 100, "draw">;
def Pw_RandnOp : Pw_RandomOp<"randn", "Standard normal", Pw_Float>, Pw_Expands<47, 100, "draw">;
def Pw_RandpermOp : Pw_RandomOp<"randperm", "A permutation of 0 to n - 1", 1DTensorOf<[I64]>>,
    Pw_Expands<48, 100, "shuffle">;

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

class Pw_ProductOp<string mnemonic, string doc, Trait rule = Pw_NonLinear>
    : Pw_StructuralOp<mnemonic, doc, (ins Pw_Number:$a, Pw_Number:$b), [rule]>;

def Pw_MmOp : Pw_ProductOp<"mm", "Matrix times matrix">;
def Pw_MvOp : Pw_ProductOp<"mv", "Matrix times vector">;
def Pw_BmmOp : Pw_ProductOp<"bmm", "One matrix product for each index of the first axis">;
def Pw_GerOp : Pw_ProductOp<"ger", "Outer product of two vectors", Pw_Decomposes>;

class Pw_AddProductOp<string mnemonic, string product>
    : Pw_StructuralOp<mnemonic, "beta·t + alpha·" # product # ", where t broadcasts",
        (ins Pw_Number:$t, Pw_Number:$a, Pw_Number:$b, Pw_Number:$beta, Pw_Number:$alpha),
        [Pw_Decomposes]> {
  let description = "Unlike in PyTorch, a `beta` of 0 does not hide a NaN in `t`.";
}

def Pw_AddmmOp : Pw_AddProductOp<"addmm", "mm(a, b)">;
def Pw_AddmvOp : Pw_AddProductOp<"addmv", "mv(a, b)">;
def Pw_AddrOp : Pw_AddProductOp<"addr", "ger(a, b)">;
def Pw_AddbmmOp : Pw_AddProductOp<"addbmm", "(bmm(a, b) summed over the batch)">;
def Pw_BaddbmmOp : Pw_AddProductOp<"baddbmm", "bmm(a, b)">;

#endif // PW_DIALECTS_PW_STRUCTURALOPS_TD

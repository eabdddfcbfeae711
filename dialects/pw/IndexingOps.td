// Ops that pick elements by index, or run along an axis in order.

#ifndef PW_DIALECTS_PW_INDEXINGOPS_TD
#define PW_DIALECTS_PW_INDEXINGOPS_TD

include "dialects/pw/StructuralOps.td"

//===----------------------------------------------------------------------===//
// Indexing
//===----------------------------------------------------------------------===//

def Pw_Indices : Pw_TensorOf<[I32, I64], "tensor of indices">;

class Pw_IndexingOp<string mnemonic, string doc, dag data, list<Trait> traits>
    : Pw_StructuralOp<mnemonic, doc,
        !con(data, (ins Variadic<Pw_Indices>:$indices, DefaultValuedOptionalAttr<I64Attr, "0">:$axis,
                        DefaultValuedOptionalAttr<I64Attr, "0">:$batch, UnitAttr:$drops)),
        traits # [Pw_Indexing, Pw_OwnBatching]>;

def Pw_GatherOp : Pw_IndexingOp<"gather", "The elements of x at the indices", (ins Pw_Tensor:$x),
    [Pw_Linear, Pw_Omitting]> {
  let description = [{
    The indices have one rank, and broadcast against each other. They pick from
    the axes that start at `axis`, and their shape takes the place of those. Their
    first `batch` axes are the first axes of `x`, and add nothing to the shape.

    A negative index counts from the end. One that is out of range makes the call
    fail, if a result depends on it; with `drops` it gives 0.

    ```mlir
    %rows = pw.gather %table, %ids : tensor<100x8xf32>, tensor<?xi64>
    %picked = pw.gather %logits, %labels axis 1 batch 1 : tensor<?x10xf32>, tensor<?xi32>
    ```
  }];
}

class Pw_ScatteringOp<string mnemonic, string doc, Type type, Trait rule, Trait omits = Pw_Omitting>
    : Pw_IndexingOp<mnemonic, doc, (ins type:$x, type:$updates), [rule, omits, Pw_Costly, Pw_ShapedLike<0>]>;

def Pw_ScatterOp : Pw_ScatteringOp<"scatter", "x, with the elements at the indices replaced", Pw_Tensor, Pw_Linear,
    Pw_OmitsSome> {
  let description = [{
    In every scatter, `updates` has the shape that `pw.gather` would give, and
    `drops` skips an update whose index is out of range. Of several writes to one
    place, the last in row-major order wins and takes the derivative.
  }];
}
def Pw_ScatterAddOp : Pw_ScatteringOp<"scatter_add", "x, with the updates added at the indices", Pw_Number, Pw_Linear,
    Pw_OmitsSome>;
def Pw_ScatterMaxOp : Pw_ScatteringOp<"scatter_max",
    "The greatest of x and the updates at each place; ties share the derivative", Pw_Number, Pw_NonLinear>;
def Pw_ScatterMinOp : Pw_ScatteringOp<"scatter_min",
    "The least of x and the updates at each place; ties share the derivative", Pw_Number, Pw_NonLinear>;

//===----------------------------------------------------------------------===//
// Along an axis
//===----------------------------------------------------------------------===//

class Pw_RunningOp<string mnemonic, string doc, list<Trait> traits, dag data = (ins Pw_Number:$x)>
    : Pw_StructuralOp<mnemonic, doc, !con(data, (ins I64Attr:$axis, UnitAttr:$reverse)),
                      traits # [Pw_BatchesAlongAxes, Pw_Costly, Pw_ShapedLike<0>]>;

def Pw_CumSumOp : Pw_RunningOp<"cumsum", "The sum up to each element; with `reverse`, from it on", [Pw_Linear]>;
def Pw_CumProdOp : Pw_RunningOp<"cumprod", "The product up to each element, taken in order",
    [Pw_NonLinear, Pw_OwnReach]>;
def Pw_CumMaxOp : Pw_RunningOp<"cummax", "The greatest so far; the latest of a tie takes the derivative",
    [Pw_NonLinear, Pw_Omitting]>;
def Pw_CumMinOp : Pw_RunningOp<"cummin", "The least so far; the latest of a tie takes the derivative",
    [Pw_NonLinear, Pw_Omitting]>;
def Pw_RecurrenceOp : Pw_RunningOp<"recurrence", "y[t] = a[t]·y[t - 1] + b[t]; just b[t] at first, and where a[t] is 0",
    [Pw_NonLinear, Pw_OwnReach], (ins Pw_Float:$a, Pw_Float:$b)> {
  let description = [{
    Its derivative is a recurrence again, with no division. So those of `pw.cumprod`
    and `pw.prod` are right at zeros, to any order.
  }];
}

def Pw_ProdOp : Pw_StructuralOp<"prod", "Product over `axes`, taken in order",
    (ins Pw_Number:$x, DenseI64ArrayAttr:$axes, UnitAttr:$keep_dims), [Pw_Decomposes]>;

class Pw_FindOp<string mnemonic, string extreme>
    : Pw_StructuralOp<mnemonic, "The i64 position of the first " # extreme # " element, or of the first NaN",
        (ins Pw_Number:$x, I64Attr:$axis, UnitAttr:$keep_dims), [Pw_Decomposes]> {
  let extraClassDeclaration = [{
    ::mlir::Type inferElementType() { return ::mlir::IntegerType::get(getContext(), 64); }
  }];
}
def Pw_ArgMaxOp : Pw_FindOp<"argmax", "greatest">;
def Pw_ArgMinOp : Pw_FindOp<"argmin", "least">;

#endif // PW_DIALECTS_PW_INDEXINGOPS_TD

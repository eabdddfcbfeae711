// Indices that are values, and axes that have an order.

//===----------------------------------------------------------------------===//
// Beside linalg. A gather is a tensor.extract in the body of a linalg.generic.
//===----------------------------------------------------------------------===//

def Kernel_ScatteredOp : Kernel_Op<"scattered", "A tensor with updates combined into it",
    [Pure, AttrSizedOperandSegments, AllTypesMatch<["base", "result"]>]> {
  let description = [{
    Axis i of `base` runs along axis `dims[i]` of `updates`. For each -1 in
    `dims`, the next of `indices` gives the position; it has the shape of
    `updates`, and is in range. The element may be a wider float than an update.
    With `starts`, one for each axis of `base`, the positions count from there.
  }];
  let arguments = (ins Kernel_Combiner:$combiner, AnyRankedTensor:$updates, AnyRankedTensor:$base,
                       Variadic<RankedTensorOf<[I64]>>:$indices, Variadic<Index>:$starts,
                       DenseI64ArrayAttr:$dims);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $combiner $updates `into` $base (`from` `[` $starts^ `]`)? `at` `(` $indices `)` `dims` $dims attr-dict
    `:` type($updates) `,` type($base) (`,` type($indices)^)?
  }];
  let hasVerifier = 1;
}

def Kernel_ScannedOp : Kernel_Op<"scanned", "The running values of a tensor along an axis",
    [Pure, SameOperandsAndResultType]> {
  let description = "Each element is that of `kernel.running`.";
  let arguments = (ins Kernel_Combiner:$combiner, RankedTensorOf<[Kernel_Combined]>:$source,
                       Optional<AnyRankedTensor>:$factors, I64Attr:$axis);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$combiner $source (`scaled` $factors^)? `along` $axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Kernel_FrameOp : Kernel_Op<"frame", "The address of the call's frame",
    [Pure, HasParent<"::mlir::func::FuncOp">]> {
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_GuardOp : Kernel_Op<"guard", "An index, if it is in range",
    [Pure, AllTypesMatch<["index", "result"]>]> {
  let description = [{
    A negative index counts from `size`. One that is out of range gives 0, and
    makes the call fail when it ends. The message has a `{}` for the index, and
    one for the size.
  }];
  defvar indices = AnyTypeOf<[I64, FixedVectorOfRankAndType<[1], [I64]>]>;
  let arguments = (ins indices:$index, Index:$size, Index:$frame, StrAttr:$message);
  let results = (outs indices:$result);
  let assemblyFormat = "$index `below` $size `in` $frame `,` $message attr-dict `:` type($result)";
}

//===----------------------------------------------------------------------===//
// In a kernel
//===----------------------------------------------------------------------===//

def Kernel_GatherOp : Kernel_AccessOp<"gather", "Reads the element that lies `at` behind a position",
    (ins I64:$at, Arg<Kernel_Buffer, "", [MemRead]>:$buffer), [Kernel_ElementOfBuffer<"result">]> {
  let description = "The position itself must be in the buffer too.";
  let results = (outs AnyType:$result);
  let assemblyFormat = "$buffer " # position # "`at` $at attr-dict `:` type($buffer)";
}

def Kernel_ScatterOp : Kernel_AccessOp<"scatter", "Combines a value into the element that lies `at` behind a position",
    (ins Kernel_Combiner:$combiner, Kernel_Stored:$value, I64:$at,
         Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer, Index:$count, DenseI64ArrayAttr:$over)> {
  let description = [{
    The buffer has `count` elements, which may be wider floats than the value.
    Points can meet in an element only if they differ along `over` alone. With
    `set`, the last in row-major order wins.
  }];
  let assemblyFormat = "$combiner $value `over` $over `,` $buffer " # position #
                       "`at` $at `of` $count attr-dict `:` type($value) `,` type($buffer)";
  let hasVerifier = 1;
}

def Kernel_RunningOp : Kernel_Op<"running", "Combines a value over the points of an axis, up to this one",
    [NoMemoryEffect, SameOperandsAndResultType, ParentOneOf<["FusedOp", "SweepOp"]>]> {
  let description = [{
    A sum may be `scaled`: the total so far is first multiplied by the factor, or
    dropped where that is 0. The result varies along every axis.
  }];
  let arguments = (ins Kernel_Combiner:$combiner, Kernel_Combined:$value,
                       Optional<Kernel_Factor>:$factor, I64Attr:$axis);
  let results = (outs Kernel_Combined:$result);
  let assemblyFormat = "$combiner $value (`scaled` $factor^)? `along` $axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}

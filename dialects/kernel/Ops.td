// The ops that every target uses.

include "dialects/kernel/Base.td"

//===----------------------------------------------------------------------===//
// Beside linalg
//===----------------------------------------------------------------------===//

def Kernel_ViewOp : Kernel_Op<"view", "The same elements in row-major order, with explicit sizes",
    [Pure, AllElementTypesMatch<["source", "result"]>]> {
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$source (`[` $sizes^ `]`)? attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

def Kernel_StridedOp : Kernel_Op<"strided", "An argument whose elements lie `strides` apart",
    [Pure, SameVariadicOperandSize, AllElementTypesMatch<["source", "result"]>]> {
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$sizes, Variadic<Index>:$strides);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$source `[` $sizes `]` `[` $strides `]` attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

def Kernel_StrideOp : Kernel_Op<"stride", "A stride that the caller gives with an argument", [Pure]> {
  let arguments = (ins AnyRankedTensor:$source, I64Attr:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "$source `,` $axis attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Kernel_RequireOp : Kernel_Op<"require", "Refuses the call, before any kernel runs, unless sizes fit",
    [MemoryEffects<[MemWrite]>, HasParent<"::mlir::func::FuncOp">]> {
  let description = "Each `{}` in the message stands for the next of `sizes`.";
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<Index>:$sizes);
  let assemblyFormat = "$condition `,` $message (`(` $sizes^ `)`)? attr-dict";
}

include "dialects/kernel/MathOps.td"

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

// Its effects are unknown: to find them, a rewrite would walk the body after each change in it.
def Kernel_FusedOp : Kernel_Op<"fused", "One pass over an iteration space",
    [Kernel_IterationSpace, SingleBlock, NoTerminator, NoRegionArguments, AttrSizedOperandSegments]> {
  let description = [{
    The body is scalar. A value varies along the axes that its accesses have a
    stride on, and that no reduction removed. That is all a schedule needs to
    hoist it, vectorise it or keep it on chip. Where `streaming` holds, the
    results are too large to stay in cache.

    ```mlir
    kernel.fused [%rows, 768] {
      %x = kernel.load %in[0] [768, 1] : memref<?xf32>
      %sum = kernel.reduce add %x over [1] per [0] : f32
      %y = arith.divf %x, %sum : f32
      kernel.store %y, %out[0] [768, 1] : memref<?xf32>
    }
    ```

    The verifier holds what every pass relies on:

    - Sizes, strides and buffers are defined outside. Every other op is
      elementwise, on scalars, and has no effect.
    - A store varies along every axis that its value does.
    - Each store, scatter and reduction spans all axes, or all but those of one *row*.
      A reduction that is computed with, not just stored, is over that row,
      and a running value is along it.
    - A load and a store that start at the same element are *in place*: they
      have the same strides, and the load comes first. No other read may meet
      a write, which no verifier can see in general.

    `kernel.schedule` says how the kernel is to run. `tile(…)` has a value for
    each `?` in that schedule, in order.
  }];
  let arguments = (ins Variadic<Index>:$dynamic_sizes, DenseI64ArrayAttr:$static_sizes,
                       Optional<I1>:$streaming);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    custom<Extents>($dynamic_sizes, $static_sizes) (`streaming` $streaming^)?
    attr-dict-with-keyword $region
  }];
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<::mlir::OpFoldResult>":$sizes)>];
  let extraClassDeclaration = [{
    unsigned getRank() { return getStaticSizes().size(); }
    ::llvm::SmallVector<::mlir::OpFoldResult> getSizes();
    void setSizes(::llvm::ArrayRef<::mlir::OpFoldResult> sizes);
    /// The operands behind those of the sizes.
    ::mlir::MutableOperandRange getDynamicTile();
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

class Kernel_AccessOp<string mnemonic, string doc, dag operands, list<Trait> traits = []>
    : Kernel_Op<mnemonic, doc, traits # [Kernel_InKernel, Kernel_Access]> {
  // The offset comes first, then a stride for each axis.
  let arguments = !con(operands, (ins Variadic<Index>:$dynamic_terms, DenseI64ArrayAttr:$static_terms));
  string position = "`` custom<Linear>($dynamic_terms, $static_terms) ";
}

class Kernel_ElementOfBuffer<string value> : TypesMatchWith<
    "the value is an element of the buffer", "buffer", value,
    "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">;

def Kernel_IndexOp : Kernel_AccessOp<"index", "The position itself", (ins), [NoMemoryEffect]> {
  let results = (outs I64:$result);
  let assemblyFormat = position # "attr-dict";
}

def Kernel_LoadOp : Kernel_AccessOp<"load", "Reads an element",
    (ins Arg<Kernel_Buffer, "", [MemRead]>:$buffer), [Kernel_ElementOfBuffer<"result">]> {
  let results = (outs AnyType:$result);
  let assemblyFormat = "$buffer " # position # "attr-dict `:` type($buffer)";
}

def Kernel_StoreOp : Kernel_AccessOp<"store", "Writes an element",
    (ins AnyType:$value, Arg<Kernel_Buffer, "", [MemWrite]>:$buffer), [Kernel_ElementOfBuffer<"value">]> {
  let description = [{
    A `partial` store takes a reduction that several blocks of a GPU share. Each
    of them writes the result of its own terms, in a packed copy of its own.
  }];
  let arguments = (ins AnyType:$value, Arg<Kernel_Buffer, "", [MemWrite]>:$buffer,
                       Variadic<Index>:$dynamic_terms, DenseI64ArrayAttr:$static_terms, UnitAttr:$partial);
  let assemblyFormat = "(`partial` $partial^)? $value `,` $buffer " # position # "attr-dict `:` type($buffer)";
}

def Kernel_ReduceOp : Kernel_Op<"reduce", "Combines a value over some axes, for each point of others",
    [NoMemoryEffect, SameOperandsAndResultType, HasParent<"FusedOp">]> {
  let description = "The value varies along no axis but those of `over` and `per`.";
  let arguments = (ins Kernel_Combiner:$combiner, Kernel_Combined:$value,
                       DenseI64ArrayAttr:$over, DenseI64ArrayAttr:$per);
  let results = (outs Kernel_Combined:$result);
  let assemblyFormat = "$combiner $value `over` $over `per` $per attr-dict `:` type($result)";
  let hasVerifier = 1;
}

include "dialects/kernel/IndexingOps.td"

def Kernel_FiberOp : Kernel_AccessOp<"fiber", "The elements from a position on, a step apart",
    (ins Arg<Kernel_Buffer, "", [MemRead]>:$buffer, Index:$step), [AllElementTypesMatch<["buffer", "result"]>]> {
  let results = (outs Kernel_Fiber:$result);
  let assemblyFormat = "$buffer " # position # "`step` $step attr-dict `:` type($buffer) `->` type($result)";
}

def Kernel_DotOp : Kernel_Op<"dot", "An element of a matrix product",
    [NoMemoryEffect, HasParent<"FusedOp">, AllElementTypesMatch<["lhs", "rhs"]>]> {
  let description = "`lhs` is constant along the last axis, and `rhs` along the one before.";
  let arguments = (ins Kernel_Fiber:$lhs, Kernel_Fiber:$rhs, Index:$length);
  let results = (outs Kernel_Factor:$result);
  let assemblyFormat = "$lhs `,` $rhs `length` $length attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
}

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

// From the coarsest to the finest. Levels.h says what they mean.
def Kernel_Level : Kernel_Enum<"Level", ["device", "block", "thread"]> {
  let genSpecializedAttr = 0;
}
def Kernel_LevelAttr : EnumAttr<Kernel_Dialect, Kernel_Level, "level"> {
  let assemblyFormat = "`<` $value `>`";
}

def Kernel_AccumulateOp : Kernel_AccessOp<"accumulate", "Combines a value, over some axes, into a buffer",
    (ins Kernel_Combiner:$combiner, Kernel_Combined:$value,
         Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer, DenseI64ArrayAttr:$over)> {
  let description = "The buffer's element may be a wider float than the value.";
  let assemblyFormat = "$combiner $value `over` $over `,` $buffer " # position #
                       "attr-dict `:` type($value) `,` type($buffer)";
  let hasVerifier = 1;
}

def Kernel_SweepOp : Kernel_Op<"sweep", "One trip along some axes of a kernel",
    [Kernel_IterationSpace, SingleBlock, NoRegionArguments, RecursiveMemoryEffects, HasParent<"FusedOp">]> {
  let description = [{
    Result i is yielded value i, combined over the trip by `combiners[i]`. The
    sweeps of a kernel are along its row, and nothing outside them varies along it.
  }];
  let arguments = (ins DenseI64ArrayAttr:$axes, DenseI32ArrayAttr:$combiners);
  let results = (outs Variadic<Kernel_Combined>:$totals);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$axes custom<Combiners>($combiners) attr-dict-with-keyword $region (`:` type($totals)^)?";
  let hasRegionVerifier = 1;
}

def Kernel_YieldOp : Kernel_Op<"yield", "Ends a sweep", [Pure, Terminator, HasParent<"SweepOp">]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

include "dialects/kernel/LoopOps.td"

def Kernel_ParallelOp : Kernel_Op<"parallel", "Runs independent chunks on any number of threads",
    [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let description = [{
    The body takes the numbers of the chunk and of the thread. `work` estimates the cycles of all chunks.
    A buffer allocated in the body belongs to the thread. Inside another one, the chunks run on that one's thread.

    `ordered` chunks start in order, and may wait for their turns. They get
    threads of their own even inside another kernel, at most `threads` of them.
  }];
  let arguments = (ins Index:$chunks, Index:$work, Optional<Index>:$threads, UnitAttr:$ordered);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$chunks `work` $work (`ordered` $ordered^)? (`threads` $threads^)? attr-dict-with-keyword $region";
  let builders = [
    OpBuilder<(ins "::mlir::Value":$chunks, "::mlir::Value":$work),
              "build($_builder, $_state, chunks, work, ::mlir::Value(), false);">
  ];
  let hasVerifier = 1;
}

def Kernel_BufferOp : Kernel_Op<"buffer", "The buffer at an address", [Pure]> {
  let arguments = (ins Index:$address);
  let results = (outs Kernel_Buffer:$result);
  let assemblyFormat = "$address attr-dict `:` type($result)";
}

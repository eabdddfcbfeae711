// The ops that only the passes for GPUs make.

include "dialects/kernel/Base.td"

def Kernel_ApproxOp : Kernel_Op<"approx", "A GPU's approximate instruction for a function",
    [Pure, Elementwise, SameOperandsAndResultType]> {
  let description = [{
    `ex2`, `lg2`, `rcp`, `rsqrt` and `tanh` are named as in PTX, and have its error bounds. Subnormal
    inputs and results count as 0, unless `subnormals` asks for three more instructions. In f64 there are
    only `rcp` and `rsqrt`, with 20 bits.
    ```mlir
    %y = kernel.approx "ex2"(%x) : f32
    ```
  }];
  let arguments = (ins ConfinedAttr<StrAttr, [AttrConstraint<CPred<[{::llvm::is_contained(
                         {"ex2", "lg2", "rcp", "rsqrt", "tanh"}, ::llvm::cast<::mlir::StringAttr>($_self).getValue())}]>,
                         "that is ex2, lg2, rcp, rsqrt or tanh">]>:$function,
                       AnyTypeOf<[F32, F64]>:$input, UnitAttr:$subnormals);
  let results = (outs AnyTypeOf<[F32, F64]>:$result);
  let assemblyFormat = "$function `` `(` $input `)` attr-dict `:` type($result)";
}

def Kernel_AllReduceOp : Kernel_Op<"all_reduce", "Combines values across some threads of a GPU block"> {
  let description = [{
    The threads of a block form groups of `count`, whose numbers are `stride` apart. Both
    are powers of two. Every thread gets the totals of its group, with the same bits. With
    `scan`, further results combine only the group's earlier threads. The whole block must get here.
    ```mlir
    %sum, %most = kernel.all_reduce (add, max) %a, %b threads %c64 stride %c1 : f32, f32 -> f32, f32
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$combiners, Variadic<Kernel_Combined>:$values,
                       Index:$count, Index:$stride, UnitAttr:$scan);
  let results = (outs Variadic<Kernel_Combined>:$totals);
  let assemblyFormat = [{
    (`scan` $scan^)? ` ` `` custom<Combiners>($combiners) $values `threads` $count `stride` $stride attr-dict
    `:` type($values) `->` type($totals)
  }];
  let hasVerifier = 1;
}

def Kernel_CopyAsyncOp : Kernel_Op<"copy_async", "Starts a copy from global to shared memory",
    [AllElementTypesMatch<["source", "target"]>]> {
  let description = [{
    `bytes` is 4, 8 or 16, and both places are aligned to it. The copy joins the group
    that the thread's next `kernel.commit_copies` ends.
    ```mlir
    kernel.copy_async 16 %x[%i], %row[%j] : memref<?xf32>, memref<8192xf32, #gpu.address_space<workgroup>>
    ```
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<4>, IntMaxValue<16>, IntPowerOf2]>:$bytes,
                       Arg<Kernel_Buffer, "", [MemRead]>:$source, Index:$from,
                       Arg<MemRefRankOf<[AnyType], [1]>, "", [MemWrite]>:$target, Index:$to);
  let assemblyFormat = "$bytes $source `[` $from `]` `,` $target `[` $to `]` attr-dict `:` type($source) `,` type($target)";
}

def Kernel_CommitCopiesOp : Kernel_Op<"commit_copies", "Ends a thread's group of asynchronous copies"> {
  let assemblyFormat = "attr-dict";
}

def Kernel_AwaitCopiesOp : Kernel_Op<"await_copies", "Waits for all of a thread's groups of copies but the last `pending`"> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Kernel_FenceOp : Kernel_Op<"fence", "Orders a thread's accesses, and those it has waited for, for the whole device"> {
  let assemblyFormat = "attr-dict";
}

def Kernel_SortOp : Kernel_Op<"sort", "Sorts a list of keys stably, with the whole device",
    [AllTypesMatch<["keys", "sorted", "order"]>]> {
  let description = [{
    The `count` keys are unsigned, and only their lowest `bits` bits may be set. `sorted` gets
    them in rising order, and `order` the position that each had. Since equal keys
    keep their order, wider keys can be sorted a part at a time, from the lowest up.
    ```mlir
    kernel.sort %keys into %sorted, %order count %n bits %c18 : memref<?xi32>
    ```
  }];
  defvar List = MemRefRankOf<[I32], [1]>;
  let arguments = (ins Arg<List, "", [MemRead]>:$keys, Arg<List, "", [MemWrite]>:$sorted,
                       Arg<List, "", [MemWrite]>:$order, Index:$count, Index:$bits);
  let assemblyFormat = "$keys `into` $sorted `,` $order `count` $count `bits` $bits attr-dict `:` type($keys)";
  let extraClassDeclaration = [{
    static constexpr int64_t maxCount = int64_t{1} << 30, maxBits = 32;
  }];
}

def Kernel_AtomicOp : Kernel_Op<"atomic", "Combines integers into elements that other threads update too",
    [SameVariadicOperandSize,
     PredOpTrait<"it has values, and they are elements of the buffer", CPred<[{
       !getValues().empty() && getNumOperands() % 2 == 0 && ::llvm::all_of(getValues().getTypes(), [&](::mlir::Type type) {
         return type == getBuffer().getType().getElementType();
       })}]>>,
     PredOpTrait<"the combiner is add, max or min",
                 CPred<"getCombiner() != Combiner::mul && getCombiner() != Combiner::set">>]> {
  let description = [{
    The whole block must get here. A thread that has no term gives the combiner's identity,
    and its index may then be anything. The elements are complete when the kernel ends. The
    buffer has `count` elements, of which about `busy` get terms; 0 stands for very many.
    Threads whose numbers are `stride` apart are the likeliest to have the same index.
    The whole kernel has about `terms` terms, if that is stated.
    Several values are a short row, which goes to neighbouring elements.
    ```mlir
    kernel.atomic add %words[%i], %digits of %count busy 208 stride 1 : memref<?xi64>, i64
    ```
  }];
  let arguments = (ins Kernel_Combiner:$combiner, Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer,
                       Variadic<Index>:$indices, Variadic<AnyTypeOf<[I32, I64]>>:$values, Index:$count,
                       ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<1073741824>]>:$busy,
                       ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<1024>]>:$stride,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$terms);
  let assemblyFormat = [{
    $combiner $buffer `[` $indices `]` `,` $values `of` $count `busy` $busy `stride` $stride
    (`terms` $terms^)? attr-dict `:` type($buffer) `,` type($values)
  }];
}

def Kernel_PeekOp : Kernel_Op<"peek", "Reads a word that the block's other threads may be swapping"> {
  let arguments = (ins Arg<MemRefRankOf<[I32], [1]>, "", [MemRead]>:$buffer, Index:$index);
  let results = (outs I32:$result);
  let assemblyFormat = "$buffer `[` $index `]` attr-dict `:` type($buffer)";
}

def Kernel_SwapIfOp : Kernel_Op<"swap_if", "A compare-and-swap among a block's threads, which gives the old word"> {
  let arguments = (ins Arg<MemRefRankOf<[I32], [1]>, "", [MemRead, MemWrite]>:$buffer, Index:$index,
                       I32:$expected, I32:$desired);
  let results = (outs I32:$result);
  let assemblyFormat = "$buffer `[` $index `]` `from` $expected `to` $desired attr-dict `:` type($buffer)";
}

def Kernel_MatmulOp : Kernel_Op<"matmul", "A batch of whole matrix products, by the target's library",
    [SameVariadicOperandSize, AllTypesMatch<["lhs", "rhs"]>]> {
  let description = [{
    `sizes` are the batch, rows, columns and terms. An operand's layout is its
    offset, then its strides along the batch, along its rows or columns, and
    along the terms. One of the last two is 1. The result is contiguous from
    `offset` on. Halves are summed in f32, and rounded if `out` holds halves.
    With `adds`, the product is added to what `out` holds.

    One accumulator takes at most `block` terms, or all if that is 0. The blocks
    are dealt in turn to `parts` results, which lie one behind the other. There
    must be no more parts than blocks.
    ```mlir
    kernel.matmul f32 [%c1, %m, %n, %k] %a[%c0, %c0, %k, %c1], %b[%c0, %c0, %c1, %n]
        into %c[%c0] parts %c1 {block = 1024} : memref<?xf32> into memref<?xf32>
    ```
  }];
  let arguments = (ins TypeAttr:$factor, Variadic<Index>:$sizes,
                       Arg<Kernel_Buffer, "", [MemRead]>:$lhs, Variadic<Index>:$lhs_layout,
                       Arg<Kernel_Buffer, "", [MemRead]>:$rhs, Variadic<Index>:$rhs_layout,
                       Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$out, Index:$offset, Index:$parts,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$block, UnitAttr:$adds);
  let assemblyFormat = [{
    $factor ` ` `[` $sizes `]` $lhs `[` $lhs_layout `]` `,` $rhs `[` $rhs_layout `]` `into` $out `[` $offset `]`
    `parts` $parts attr-dict `:` type($lhs) `into` type($out)
  }];
  let hasVerifier = 1;
}

// Kernels that run step after step.

def Kernel_LoopOp : Kernel_Op<"loop", "Runs its body for each step",
    [SingleBlock, AttrSizedOperandSegments, RecursiveMemoryEffects]> {
  let description = [{
    The body takes the number of steps so far, and the op gives that at its end.
    A size in the body may change from step to step, within a bound that the
    function's prologue can compute; those of carries and slabs may not.

    On tensors, the body also takes the carries. It hands on the next ones, and
    then a slab of each further result. The slabs of result i lie side by side
    along axis `dims[i]`; with `reverse`, the first step's lies last. If the loop
    is `guarded`, it ends early once its first carry, an i1, is false.
    ```mlir
    %taken, %last, %all = kernel.loop %n carries(%first : tensor<8xf32>) dims [0] {
    ^bb0(%step: index, %now: tensor<8xf32>):
      …
      kernel.next %after, %row : tensor<8xf32>, tensor<1x8xf32>
    } : tensor<8xf32>, tensor<?x8xf32>
    ```
    On buffers, it ends early once the first byte of `flag` is 0. The steps of an
    `independent` loop may run in any order, and at once. Those of an `ordered`
    loop depend on each other only through totals, which each reads and writes.
  }];
  let arguments = (ins Index:$steps, Optional<Kernel_Buffer>:$flag, Variadic<AnyRankedTensor>:$carries,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$dims,
                       UnitAttr:$reverse, UnitAttr:$guarded, UnitAttr:$independent, UnitAttr:$ordered);
  let results = (outs Index:$taken, Variadic<AnyRankedTensor>:$tensors);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $steps (`while` $flag^ `:` type($flag))? (`carries` `(` $carries^ `:` type($carries) `)`)? (`dims` $dims^)?
    (`reverse` $reverse^)? (`guarded` $guarded^)? (`independent` $independent^)? (`ordered` $ordered^)?
    attr-dict-with-keyword $region (`:` type($tensors)^)?
  }];
  let skipDefaultBuilders = 1;
  let builders = [
    // With a body that has its arguments, and no terminator yet.
    OpBuilder<(ins "::mlir::TypeRange":$tensors, "::mlir::Value":$steps, "::mlir::ValueRange":$carries,
                   "::llvm::ArrayRef<int64_t>":$dims)>
  ];
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getStep() { return getBody()->getArgument(0); }
    /// The carries as the body takes them, hands them on, and leaves them.
    ::mlir::Block::BlockArgListType getCurrent() { return getBody()->getArguments().drop_front(); }
    ::mlir::MutableArrayRef<::mlir::OpOperand> getNext() {
      return getBody()->getTerminator()->getOpOperands().take_front(getCarries().size());
    }
    ::mlir::ResultRange getLast() { return getTensors().take_front(getCarries().size()); }
    /// One step's parts of the other results, and those whole.
    ::mlir::MutableArrayRef<::mlir::OpOperand> getSlabs() {
      return getBody()->getTerminator()->getOpOperands().drop_front(getCarries().size());
    }
    ::mlir::ResultRange getStacks() { return getTensors().drop_front(getCarries().size()); }
  }];
  let hasRegionVerifier = 1;
}

def Kernel_NextOp : Kernel_Op<"next", "Ends a step", [Pure, Terminator, HasParent<"LoopOp">]> {
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

class Kernel_TurnOp<string mnemonic, string doc>
    : Kernel_Op<mnemonic, doc, [MemoryEffects<[MemRead, MemWrite]>, ParentOneOf<["LoopOp", "ParallelOp"]>]> {
  let arguments = (ins ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<15>]>:$section);
  let assemblyFormat = "$section attr-dict";
}

def Kernel_BeginTurnOp : Kernel_TurnOp<"begin_turn", "Waits until each earlier step has left this section"> {
  let description = [{
    Steps that run at once go through each section one by one, in order, as in
    OpenMP's `ordered` construct. Every step must enter every section.
  }];
}

def Kernel_EndTurnOp : Kernel_TurnOp<"end_turn", "Lets the next step enter this section">;

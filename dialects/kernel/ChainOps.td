// Matrix products, and the work between them, on tiles that stay on a GPU's chip.

include "dialects/kernel/Base.td"

def Kernel_ChainOp : Kernel_Op<"chain", "Streams the columns of a matrix that is never stored past its rows",
    [Kernel_IterationSpace, SingleBlock, AttrSizedOperandSegments, RecursiveMemoryEffects]> {
  let description = [{
    The body is scalar, as that of `kernel.fused` is. The last four axes are the
    *part*, the *row*, the *column* and the *narrow* axis, and any others are a
    batch. A block keeps some rows, and takes the columns a tile at a time. With
    several parts, each takes its share of the tiles, and has totals of its own.

    This is `exp(a·bᵀ)·c`, for 8 matrices of 4,096 rows and columns:

    ```mlir
    kernel.chain [8, 1, 4096, 4096, 64] {
      %s = kernel.tile_dot (%a), (%b) width 64 of bf16 : (tensor<?xi16>), (tensor<?xi16>)
      %e = kernel.math exp(%s) : (f32) -> f32
      %o = kernel.tile_product %e, (%c) width 64 of bf16 : tensor<?xi16>
      kernel.store %o, %out[0] [262144, 0, 64, 0, 1] : memref<?xf32>
      kernel.chain_yield
    }
    ```

    On tensors, the body takes a contiguous buffer for each input, and yields an
    element of each result. The dimensions of result i run along `result_axes[i]`.
  }];
  let arguments = (ins Variadic<Index>:$dynamic_sizes, DenseI64ArrayAttr:$static_sizes,
                       Variadic<AnyRankedTensor>:$inputs,
                       DefaultValuedOptionalAttr<TypedArrayAttrBase<DenseI64ArrayAttr, "lists of axes">, "{}">:$result_axes);
  let results = (outs Variadic<AnyRankedTensor>:$tensors);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    custom<DynamicIndexList>($dynamic_sizes, $static_sizes) (`inputs` `(` $inputs^ `:` type($inputs) `)`)?
    attr-dict-with-keyword $region (`:` type($tensors)^)?
  }];
  let skipDefaultBuilders = 1;
  let builders = [
    // With an empty region.
    OpBuilder<(ins "::llvm::ArrayRef<::mlir::OpFoldResult>":$sizes, CArg<"::mlir::ValueRange", "{}">:$inputs,
                   CArg<"::mlir::TypeRange", "{}">:$tensors, CArg<"::llvm::ArrayRef<::mlir::Attribute>", "{}">:$axes)>
  ];
  let extraClassDeclaration = [{
    ChainAxes getAxes() { return {static_cast<unsigned>(getStaticSizes().size())}; }
    Shape getSizes();
    ::llvm::ArrayRef<int64_t> getAxesOf(unsigned result) {
      return ::llvm::cast<::mlir::DenseI64ArrayAttr>(getResultAxes()[result]);
    }
  }];
  let hasRegionVerifier = 1;
}

class Kernel_InChain<string mnemonic, string doc, list<Trait> traits = []>
    : Kernel_Op<mnemonic, doc, traits # [Pure, HasParent<"ChainOp">]>;

def Kernel_ChainYieldOp : Kernel_InChain<"chain_yield", "Ends a chain", [Terminator]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

// The fiber of a half, or the fibers of the three bf16 that add up to an f32, the largest first.
defvar Kernel_Parts = Variadic<1DTensorOf<[I16]>>;
defvar Kernel_Width = ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<256>]>;
defvar Kernel_Half = TypeAttrOf<AnyTypeOf<[F16, BF16]>>;

def Kernel_TileDotOp : Kernel_InChain<"tile_dot", "The inner product of a row's fiber and a column's",
    [SameVariadicOperandSize]> {
  let description = [{
    Either operand may be the row's. Where the program has this product as a half,
    it is `relaxed`: what follows from it needs only a half's accuracy.
  }];
  let arguments = (ins Kernel_Parts:$lhs, Kernel_Parts:$rhs, Kernel_Width:$width, Kernel_Half:$element,
                       UnitAttr:$relaxed);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    `(` $lhs `)` `,` `(` $rhs `)` `width` $width `of` $element (`relaxed` $relaxed^)? attr-dict
    `:` `(` type($lhs) `)` `,` `(` type($rhs) `)`
  }];
  let hasVerifier = 1;
}

def Kernel_TileProductOp : Kernel_InChain<"tile_product", "Sums a value times each column's fiber",
    [AttrSizedOperandSegments]> {
  let description = [{
    The fiber runs along the narrow axis. With one part, the value is first rounded
    to that half. Before each tile, the sum so far is multiplied by the `factor`.
  }];
  let arguments = (ins F32:$value, Kernel_Parts:$fibers, Optional<F32>:$factor, Kernel_Width:$width,
                       Kernel_Half:$element);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    $value `,` `(` $fibers `)` (`scaled` $factor^)? `width` $width `of` $element attr-dict `:` type($fibers)
  }];
  let hasVerifier = 1;
}

def Kernel_TileReduceOp : Kernel_InChain<"tile_reduce", "Combines a value over the columns"> {
  let description = [{
    A later `tile_reduce` or `tile_product` may compute with a maximum. It then sees
    the maximum up to the end of its own tile, and in `before` that up to its start.
    Before each tile, a sum so far is multiplied by the `factor`.
  }];
  let arguments = (ins Kernel_Combiner:$combiner, F32:$value, Optional<F32>:$factor);
  let results = (outs F32:$total, F32:$before);
  let assemblyFormat = "$combiner $value (`scaled` $factor^)? attr-dict";
  let hasVerifier = 1;
}

def Kernel_TileDiagonalsOp : Kernel_InChain<"tile_diagonals", "Combines a value along the diagonals of each 64 rows",
    [SameOperandsAndResultType]> {
  let description = [{
    The combiner is `add`, or `set` for a value that is the same along a diagonal. The result
    can only be stored. There the row counts blocks of 64 rows, and the column counts their
    diagonals from the lower left corner. There are 64 more of those than columns, rounded up to 64.
  }];
  let arguments = (ins Kernel_Combiner:$combiner, AnyTypeOf<[F32, I64]>:$value);
  let results = (outs AnyTypeOf<[F32, I64]>:$result);
  let assemblyFormat = "$combiner $value attr-dict `:` type($result)";
}

def Kernel_TileMaskOp : Kernel_InChain<"tile_mask", "A condition without which a point adds nothing to any total"> {
  let description = [{
    The result is the condition. A tile in which it is always false may be skipped.
    Whole tiles are judged by `inner`, which implies the condition, and by `outer`,
    which the condition implies. Those two compare indices and bounds of the rows.
  }];
  let arguments = (ins I1:$condition, I1:$inner, I1:$outer);
  let results = (outs I1:$result);
  let assemblyFormat = "$condition `between` $inner `,` $outer attr-dict";
}

def Kernel_PointerOp : Kernel_Op<"pointer", "The LLVM pointer to a buffer, for NVVM's ops", [Pure]> {
  let arguments = (ins AnyMemRef:$buffer);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `to` type($result)";
}

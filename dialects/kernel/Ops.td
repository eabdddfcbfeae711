// The kernel dialect: what lies between linalg and loops.

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::pw::kernel";
  let summary = "Fused kernels: scalar dataflow over the axes of one iteration space";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

class Kernel_Op<string mnemonic, string doc, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits> {
  let summary = doc;
}

// Each case is spelt in C++ as it is in the IR.
class Kernel_Enum<string name, list<string> cases>
    : I32EnumAttr<name, name, !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::pw::kernel";
}

//===----------------------------------------------------------------------===//
// Beside linalg
//===----------------------------------------------------------------------===//

def Kernel_ViewOp : Kernel_Op<"view", "The same elements in row-major order, with explicit sizes", [Pure]> {
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$source (`[` $sizes^ `]`)? attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

def Kernel_StridedOp : Kernel_Op<"strided", "An argument whose elements lie `strides` apart",
    [Pure, SameVariadicOperandSize]> {
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$sizes, Variadic<Index>:$strides);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$source `[` $sizes `]` `[` $strides `]` attr-dict `:` type($source) `to` type($result)";
}

def Kernel_StrideOp : Kernel_Op<"stride", "A stride that the caller gives with an argument", [Pure]> {
  let arguments = (ins AnyRankedTensor:$source, I64Attr:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = "$source `,` $axis attr-dict `:` type($source)";
}

def Kernel_RequireOp : Kernel_Op<"require", "Refuses the call, before any kernel runs, unless sizes fit",
    [MemoryEffects<[MemWrite]>]> {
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
    [SingleBlock, NoTerminator, NoRegionArguments, AttrSizedOperandSegments]> {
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
  }];
  let arguments = (ins Variadic<Index>:$dynamic_sizes, DenseI64ArrayAttr:$static_sizes,
                       Optional<I1>:$streaming);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    custom<DynamicIndexList>($dynamic_sizes, $static_sizes) (`streaming` $streaming^)?
    attr-dict-with-keyword $region
  }];
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<::mlir::OpFoldResult>":$sizes)>];
  let extraClassDeclaration = [{
    unsigned getRank() { return getStaticSizes().size(); }
    ::llvm::SmallVector<::mlir::OpFoldResult> getSizes();
    void setSizes(::llvm::ArrayRef<::mlir::OpFoldResult> sizes);
  }];
  let hasVerifier = 1;
}

def Kernel_Access : OpInterface<"AccessOpInterface"> {
  let cppNamespace = "::pw::kernel";
  let description = "An op with a position that is linear in the kernel's axes.";
  let methods = [
    InterfaceMethod<"", "::pw::kernel::Linear", "getPosition", (ins), "",
      "return ::pw::kernel::unpackLinear($_op.getStaticTerms(), $_op.getDynamicTerms(), $_op.getContext());">,
    InterfaceMethod<"", "void", "setPosition", (ins "const ::pw::kernel::Linear &":$position), "", [{
      auto [known, values] = ::pw::kernel::packLinear(position);
      $_op.setStaticTerms(known);
      $_op.getDynamicTermsMutable().assign(values);
    }]>
  ];
}

class Kernel_AccessOp<string mnemonic, string doc, dag operands, list<Trait> traits = []>
    : Kernel_Op<mnemonic, doc, traits # [Kernel_Access]> {
  // The offset comes first, then a stride for each axis.
  let arguments = !con(operands, (ins Variadic<Index>:$dynamic_terms, DenseI64ArrayAttr:$static_terms));
  string position = "`` custom<Linear>($dynamic_terms, $static_terms) ";
}

def Kernel_Buffer : MemRefRankOf<[AnyType], [1]>;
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
  let assemblyFormat = "$value `,` $buffer " # position # "attr-dict `:` type($buffer)";
}

def Kernel_Combiner : Kernel_Enum<"Combiner", ["add", "max", "min"]>;

def Kernel_ReduceOp : Kernel_Op<"reduce", "Combines a value over some axes, for each point of others",
    [NoMemoryEffect, SameOperandsAndResultType]> {
  let description = [{
    The reductions whose results the kernel itself computes with are all over
    the same axes, its *row*. Any other is only stored.
  }];
  let arguments = (ins Kernel_Combiner:$combiner, AnyType:$value,
                       DenseI64ArrayAttr:$over, DenseI64ArrayAttr:$per);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$combiner $value `over` $over `per` $per attr-dict `:` type($result)";
}

def Kernel_FiberOp : Kernel_AccessOp<"fiber", "The elements from a position on, a step apart",
    (ins Arg<Kernel_Buffer, "", [MemRead]>:$buffer, Index:$step)> {
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$buffer " # position # "`step` $step attr-dict `:` type($buffer) `->` type($result)";
}

def Kernel_DotOp : Kernel_Op<"dot", "An element of a matrix product", [NoMemoryEffect]> {
  let description = "`lhs` is constant along the last axis, and `rhs` along the one before.";
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs, Index:$length);
  let results = (outs AnyFloat:$result);
  let assemblyFormat = "$lhs `,` $rhs `length` $length attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
}

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

def Kernel_AccumulateOp : Kernel_AccessOp<"accumulate", "Combines a value, over some axes, into a buffer",
    (ins Kernel_Combiner:$combiner, AnyType:$value,
         Arg<Kernel_Buffer, "", [MemRead, MemWrite]>:$buffer, DenseI64ArrayAttr:$over)> {
  let description = "The buffer's element may be a wider float than the value.";
  let assemblyFormat = "$combiner $value `over` $over `,` $buffer " # position #
                       "attr-dict `:` type($value) `,` type($buffer)";
}

def Kernel_SweepOp : Kernel_Op<"sweep", "One trip along some axes of a kernel",
    [SingleBlock, NoRegionArguments, RecursiveMemoryEffects]> {
  let description = "Result i is yielded value i, combined over the trip by `combiners[i]`.";
  let arguments = (ins DenseI64ArrayAttr:$axes, DenseI32ArrayAttr:$combiners);
  let results = (outs Variadic<AnyType>:$totals);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$axes custom<Combiners>($combiners) attr-dict-with-keyword $region (`:` type($totals)^)?";
}

def Kernel_YieldOp : Kernel_Op<"yield", "Ends a sweep", [Pure, Terminator, HasParent<"SweepOp">]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Kernel_ParallelOp : Kernel_Op<"parallel", "Runs independent chunks on any number of threads",
    [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let description = [{
    The body takes the numbers of the chunk and of the thread. `work` estimates the cycles of all chunks.
    A buffer allocated in the body belongs to the thread.
  }];
  let arguments = (ins Index:$chunks, Index:$work);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$chunks `work` $work attr-dict-with-keyword $region";
}

def Kernel_MatmulOp : Kernel_Op<"matmul", "A batch of whole matrix products, by the target's library",
    [SameVariadicOperandSize, AllTypesMatch<["lhs", "rhs", "out"]>]> {
  let description = [{
    `sizes` are the batch, rows, columns and terms. An operand's layout is its
    offset, then its strides along the batch, along its rows or columns, and
    along the terms. One of the last two is 1. `out` is contiguous.
  }];
  let arguments = (ins Variadic<Index>:$sizes,
                       Arg<Kernel_Buffer, "", [MemRead]>:$lhs, Variadic<Index>:$lhs_layout,
                       Arg<Kernel_Buffer, "", [MemRead]>:$rhs, Variadic<Index>:$rhs_layout,
                       Arg<Kernel_Buffer, "", [MemWrite]>:$out);
  let assemblyFormat = [{
    `[` $sizes `]` $lhs `[` $lhs_layout `]` `,` $rhs `[` $rhs_layout `]` `into` $out attr-dict `:` type($out)
  }];
}

def Kernel_BufferOp : Kernel_Op<"buffer", "The buffer at an address", [Pure]> {
  let arguments = (ins Index:$address);
  let results = (outs Kernel_Buffer:$result);
  let assemblyFormat = "$address attr-dict `:` type($result)";
}

// The kernel dialect: what lies between linalg and loops. It is internal to the
// compiler, so its syntax may change with any release.

#ifndef PW_KERNEL_BASE
#define PW_KERNEL_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::pw::kernel";
  let summary = "Fused kernels: scalar dataflow over the axes of one iteration space";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let extraClassDeclaration = [{
    /// Attributes and the ops of GPUs are generated apart, so that only their users depend on them.
    using Dialect::addOperations;
    void registerAttributes();
    void registerChainOps();
    void registerGpuOps();
  }];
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

// A vector of i1 would be packed into bits, so buffers hold bytes.
def Kernel_Stored : AnyTypeOf<[I8, I16, I32, I64, Index, F16, BF16, F32, F64]>;
def Kernel_Buffer : ConfinedType<MemRefRankOf<[Kernel_Stored], [1]>, [CPred<[{
    ::llvm::cast<::mlir::MemRefType>($_self).getLayout().isIdentity() &&
    !::llvm::cast<::mlir::MemRefType>($_self).getMemorySpace()}]>],
  "a flat buffer of integers or floats of 8 to 64 bits", "::mlir::MemRefType">;
def Kernel_Combined : AnyTypeOf<[I32, I64, F32, F64]>;
def Kernel_Factor : AnyTypeOf<[F32, F64]>;
// Buffers hold bf16 as i16. A product of those is an f32.
def Kernel_Fiber : 1DTensorOf<[I16, F32, F64]>;

// With `set`, the later term wins. Only a scatter keeps its terms in order.
def Kernel_Combiner : Kernel_Enum<"Combiner", ["add", "max", "min", "mul", "set"]>;

// The body of such an op describes one point of some axes.
def Kernel_IterationSpace : NativeOpTrait<"IterationSpace"> {
  let cppNamespace = "::pw::kernel";
}
def Kernel_InKernel : PredOpTrait<"it is in a kernel",
  CPred<"$_op.getParentOp() && $_op.getParentOp()->hasTrait<::pw::kernel::IterationSpace>()">>;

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
  let verify = [{
    auto access = ::llvm::cast<ConcreteOp>($_op);
    return ::pw::kernel::verifyTerms($_op, access.getStaticTerms(), access.getDynamicTerms());
  }];
}

#endif // PW_KERNEL_BASE

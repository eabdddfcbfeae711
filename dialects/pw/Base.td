// The pw dialect, its types and the base class of its ops.

#ifndef PW_DIALECTS_PW_BASE_TD
#define PW_DIALECTS_PW_BASE_TD

include "dialects/pw/Interfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Pw_Dialect : Dialect {
  let name = "pw";
  let cppNamespace = "::pw";
  let summary = "Pointwise tensor programs and their derivatives";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"
  ];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let extraClassDeclaration = "void registerOps();";
}

class Pw_TensorOf<list<Type> elements, string summary>
    : RankedTensorOf<elements, [], summary>;

// dialects/Elements.h says what the compiler does with each.
defvar Pw_Floats = [F16, BF16, F32, F64];
defvar Pw_Integers = [I32, I64];

def Pw_Float : Pw_TensorOf<Pw_Floats, "float tensor">;
def Pw_Number : Pw_TensorOf<!listconcat(Pw_Floats, Pw_Integers), "numeric tensor">;
def Pw_Bool : Pw_TensorOf<[I1], "i1 tensor">;
def Pw_Bits : Pw_TensorOf<!listconcat([I1], Pw_Integers), "integer tensor">;
def Pw_Tensor : Pw_TensorOf<!listconcat(Pw_Floats, [I1], Pw_Integers), "pw tensor">;

class Pw_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::pw"; }

// Every operand broadcasts, and each result element needs one element of each.
def Pw_Broadcasts : Pw_Trait<"Broadcasts">;
// The result type is written out, and each `?` in it has an index operand.
def Pw_StatesResult : Pw_Trait<"StatesResult">;
// The second operand gives only its shape.
def Pw_TakesLike : Pw_Trait<"TakesLike">;
// The derivative is 0 by definition.
def Pw_ZeroDerivative : Pw_Trait<"ZeroDerivative">;
// The result has the shape of the operand at this position.
class Pw_ShapedLike<int operand> : ParamNativeOpTrait<"ShapedLike", !cast<string>(operand)> {
  let cppNamespace = "::pw";
}
// Computing the result again costs more than keeping it.
def Pw_Costly : Pw_Trait<"Costly">;

defvar Pw_OwnShape = DeclareOpInterfaceMethods<Pw_ShapeRule, ["inferShape"]>;
defvar Pw_Chain = DeclareOpInterfaceMethods<Pw_Pointwise>;
defvar Pw_Linear = DeclareOpInterfaceMethods<Pw_Structural>;
defvar Pw_NonLinear = DeclareOpInterfaceMethods<Pw_Structural, ["pushForward"]>;
defvar Pw_Decomposes = DeclareOpInterfaceMethods<Pw_Decomposable>;
defvar Pw_Gated = DeclareOpInterfaceMethods<Pw_Gate>;
defvar Pw_OmitsSome = DeclareOpInterfaceMethods<Pw_Omitting, ["omits"]>;
defvar Pw_OwnReach = DeclareOpInterfaceMethods<Pw_Reach>;
defvar Pw_BatchesAlongAxes = Pw_Batching;
defvar Pw_OwnBatching = DeclareOpInterfaceMethods<Pw_Batching, ["batch"]>;

// The op becomes a function of kernel.math, which passes/Math expands. The `cost`
// is about as many simple instructions as the expansion takes.
// dialects/kernel/MathOps.cpp lists the signatures.
class Pw_Expands<int cost = 20, string signature = "floats"> {
  int functionCost = cost;
  string functionSignature = signature;
}

class Pw_Op<string mnemonic, string doc, list<Trait> traits>
    : Op<Pw_Dialect, mnemonic, traits # [Pure]> {
  let summary = doc;
  let results = (outs Pw_Tensor:$result);
  let hasCustomAssemblyFormat = 1;
  // Ops are built through Expr, which infers the result type.
  let skipDefaultBuilders = 1;
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::ValueRange":$operands), [{
      $_state.addTypes(type);
      $_state.addOperands(operands);
    }]>
  ];
  let extraClassDefinition = [{
    ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser &parser,
                                         ::mlir::OperationState &state) {
      return ::pw::parseShortForm(parser, state, &::pw::verifyOperands<$cppClass>);
    }
    void $cppClass::print(::mlir::OpAsmPrinter &printer) {
      ::pw::printShortForm(printer, *this);
    }
  }];
}

#endif // PW_DIALECTS_PW_BASE_TD

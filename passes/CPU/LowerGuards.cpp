// Lowers the bounds checks of indices. Read as an unsigned number, a negative
// index is too large as well, so the usual path is one comparison. A separate
// function tells a negative index from one that is out of range.

#include "passes/CPU/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/Lowering/RuntimeCalls.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw {

#define GEN_PASS_DEF_LOWERGUARDSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

class GuardLowering {
public:
  explicit GuardLowering(ModuleOp module) : symbols(module) {}

  void lower(GuardOp guard) {
    ImplicitLocOpBuilder builder(guard.getLoc(), guard);
    Value index = guard.getIndex();
    Value size = builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(),
                                                          guard.getSize());
    auto vector = dyn_cast<VectorType>(index.getType());
    Value odd = arith::CmpIOp::create(
        builder, CmpIPredicate::uge, index,
        vector ? builder.createOrFold<vector::BroadcastOp>(vector, size)
               : size);
    if (vector)
      odd =
          vector::ReductionOp::create(builder, vector::CombiningKind::OR, odd);
    odd = LLVM::ExpectOp::create(builder, odd,
                                 arith::ConstantIntOp::create(builder, 0, 1));

    auto branch = scf::IfOp::create(builder, index.getType(), odd, true);
    builder.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(builder, index);
    builder.setInsertionPointToEnd(branch.thenBlock());
    SmallVector<Value> operands{index, size, guard.getFrame(),
                                getMessage(builder, guard)};
    scf::YieldOp::create(
        builder, func::CallOp::create(
                     builder, getMender(guard.getLoc(), operands), operands)
                     .getResults());
    guard.replaceAllUsesWith(branch.getResult(0));
    guard.erase();
  }

private:
  /// The copies of a guard share one string.
  Value getMessage(ImplicitLocOpBuilder &builder, GuardOp guard) {
    Operation *&global = messages[guard.getMessageAttr()];
    if (global)
      return memref::ExtractAlignedPointerAsIndexOp::create(
          builder, builder.clone(*global)->getResult(0));
    Value address = getMessageAddress(builder, symbols, guard.getMessage());
    global = address.getDefiningOp()->getOperand(0).getDefiningOp();
    return address;
  }

  /// `rest` is the size, the frame and the message.
  Value mend(ImplicitLocOpBuilder builder, Value index, ValueRange rest) {
    Value size = rest[0], zero = arith::ConstantIntOp::create(builder, 0, 64);
    Value isNegative =
        arith::CmpIOp::create(builder, CmpIPredicate::slt, index, zero);
    Value wrapped = arith::SelectOp::create(
        builder, isNegative, arith::AddIOp::create(builder, index, size),
        index);
    Value isBad =
        arith::CmpIOp::create(builder, CmpIPredicate::uge, wrapped, size);
    OpBuilder then =
        scf::IfOp::create(builder, isBad, false).getThenBodyBuilder();
    callRuntime(then, builder.getLoc(), symbols, "pwrt_bad_index",
                {rest[1], rest[2], index, size});
    return arith::SelectOp::create(builder, isBad, zero, wrapped);
  }

  func::FuncOp getMender(Location loc, ValueRange operands) {
    Type type = operands.front().getType();
    func::FuncOp &function = menders[type];
    if (function)
      return function;
    auto vector = dyn_cast<VectorType>(type);
    int64_t lanes = vector ? vector.getNumElements() : 1;
    ImplicitLocOpBuilder builder(loc, loc.getContext());
    function = func::FuncOp::create(
        loc, ("pw.mend_indices.x" + Twine(lanes)).str(),
        builder.getFunctionType(operands.getTypes(), type));
    function.setPrivate();
    symbols.insert(function);
    builder.setInsertionPointToEnd(function.addEntryBlock());
    Value result = function.getArgument(0);
    ValueRange rest = function.getArguments().drop_front();
    if (!vector) {
      result = mend(builder, result, rest);
    } else {
      auto constant = [&](int64_t value) -> Value {
        return arith::ConstantIndexOp::create(builder, value);
      };
      result =
          scf::ForOp::create(
              builder, constant(0), constant(lanes), constant(1), result,
              [&](OpBuilder &nested, Location, Value lane, ValueRange indices) {
                ImplicitLocOpBuilder inner(loc, nested);
                Value index = vector::ExtractOp::create(inner, indices[0],
                                                        OpFoldResult(lane));
                Value next =
                    vector::InsertOp::create(inner, mend(inner, index, rest),
                                             indices[0], OpFoldResult(lane));
                scf::YieldOp::create(inner, next);
              })
              .getResult(0);
    }
    func::ReturnOp::create(builder, result);
    return function;
  }

  SymbolTable symbols;
  DenseMap<Type, func::FuncOp> menders;
  DenseMap<StringAttr, Operation *> messages;
};

struct LowerGuards : impl::LowerGuardsPassBase<LowerGuards> {
  void runOnOperation() override {
    SmallVector<GuardOp> guards;
    getOperation().walk([&](GuardOp guard) {
      if (!guard->getParentOfType<FusedOp>())
        guards.push_back(guard);
    });
    GuardLowering lowering(getOperation());
    for (GuardOp guard : guards)
      lowering.lower(guard);
  }
};

} // namespace
} // namespace pw

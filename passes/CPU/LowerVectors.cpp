// Lowers the vector ops that upstream's conversion lacks or does slowly.

#include "passes/CPU/Passes.h"
#include "passes/CPU/RareBranches.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_LOWERVECTORSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

Value callIntrinsic(ImplicitLocOpBuilder &builder, Instruction instruction,
                    SmallVector<Value> operands) {
  auto type = cast<VectorType>(operands.front().getType());
  auto integer = [&](int64_t value, int64_t width) -> Value {
    return arith::ConstantIntOp::create(builder, value, width);
  };
  constexpr int64_t nanIfNegativeAndAroundOne = 0b1111, currentRounding = 4;
  constexpr std::array names{"mask.scalef", "mask.getexp", "mask.getmant",
                             "rsqrt14"};
  if (instruction == Instruction::mantissa)
    operands.push_back(integer(nanIfNegativeAndAroundOne, 32));
  operands.append({operands.front(), integer(-1, type.getNumElements())});
  if (instruction != Instruction::rsqrt_estimate)
    operands.push_back(integer(currentRounding, 32));
  StringAttr name = builder.getStringAttr(
      Twine("llvm.x86.avx512.") + names[static_cast<size_t>(instruction)] +
      (type.getElementType().isF32() ? ".ps.512" : ".pd.512"));
  return LLVM::CallIntrinsicOp::create(builder, type, name, operands)
      .getResult(0);
}

/// Calls the instruction on vectors of any width, by splitting or padding the
/// operands until they fill exactly one register.
Value callAtAnyWidth(ImplicitLocOpBuilder &builder, Instruction instruction,
                     ValueRange operands) {
  Type element = getElementTypeOrSelf(operands.front());
  int64_t native = 64 / getByteWidth(element);
  auto recurse = [&](auto convert) {
    return callAtAnyWidth(builder, instruction,
                          llvm::map_to_vector(operands, convert));
  };
  auto take = [&](Value a, Value b, int64_t from, int64_t to) -> Value {
    return vector::ShuffleOp::create(builder, a, b,
                                     llvm::to_vector(llvm::seq(from, to)));
  };
  auto type = dyn_cast<VectorType>(operands.front().getType());
  if (!type) {
    Value vector = recurse([&](Value x) -> Value {
      return vector::BroadcastOp::create(builder,
                                         VectorType::get(native, element), x);
    });
    return vector::ExtractOp::create(builder, vector, 0);
  }
  int64_t lanes = type.getNumElements();
  if (lanes == native)
    return callIntrinsic(builder, instruction, operands);
  if (lanes < native) {
    Value wide = recurse([&](Value x) { return take(x, x, 0, 2 * lanes); });
    return take(wide, wide, 0, lanes);
  }
  Value low = recurse([&](Value x) { return take(x, x, 0, lanes / 2); });
  return take(low,
              recurse([&](Value x) { return take(x, x, lanes / 2, lanes); }), 0,
              lanes);
}

LogicalResult lowerAvx512(Avx512Op op, PatternRewriter &rewriter) {
  if (op->getParentOfType<FusedOp>())
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  rewriter.replaceOp(
      op, callAtAnyWidth(builder, op.getInstruction(), op.getInputs()));
  return success();
}

/// x86's max and min give their second operand for NaN and for equal zeros.
/// Asking both ways round and merging the bits takes three instructions; LLVM
/// takes six.
template <typename Op>
LogicalResult lowerExtremum(Op op, PatternRewriter &rewriter) {
  constexpr bool isMax = std::is_same_v<Op, arith::MaximumFOp>;
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  auto native = [&](Value a, Value b) -> Value {
    auto predicate =
        isMax ? arith::CmpFPredicate::OGT : arith::CmpFPredicate::OLT;
    return arith::SelectOp::create(
        builder, arith::CmpFOp::create(builder, predicate, a, b), a, b);
  };
  Value a = op.getLhs(), b = op.getRhs();
  APFloat constant(0.0);
  bool isPlain = bitEnumContainsAll(
      op.getFastmath(), arith::FastMathFlags::nnan | arith::FastMathFlags::nsz);
  if (isPlain || (matchPattern(b, m_ConstantFloat(&constant)) &&
                  !constant.isNaN() && !constant.isNegZero())) {
    Value result = native(b, a);
    if (!isPlain && isMax && constant.isZero())
      result = arith::AddFOp::create(builder, result, b);
    rewriter.replaceOp(op, result);
    return success();
  }

  unsigned width = getElementTypeOrSelf(a).getIntOrFloatBitWidth();
  Type bits = builder.getIntegerType(width);
  TypedAttr magnitude =
      builder.getIntegerAttr(bits, APInt::getSignedMaxValue(width));
  if (auto vector = dyn_cast<VectorType>(a.getType()))
    magnitude = DenseElementsAttr::get(
        cast<ShapedType>(bits = vector.clone(bits)), magnitude);
  Value x = arith::BitcastOp::create(builder, bits, native(a, b));
  Value y = arith::BitcastOp::create(builder, bits, native(b, a));
  Value merged = arith::OrIOp::create(builder, x, y);
  if (isMax) {
    Value differing =
        arith::AndIOp::create(builder, arith::XOrIOp::create(builder, x, y),
                              arith::ConstantOp::create(builder, magnitude));
    merged = arith::OrIOp::create(builder, arith::AndIOp::create(builder, x, y),
                                  differing);
  }
  rewriter.replaceOpWithNewOp<arith::BitcastOp>(op, a.getType(), merged);
  return success();
}

/// Works around a fault in LLVM 22. Where some lanes of both operands are known
/// to be 0, as after a masked load, it assumes that the quotient is 0 there
/// too, and drops the select that hides the NaN. The fence prevents that, and
/// costs no instruction.
LogicalResult fenceQuotient(arith::DivFOp op, PatternRewriter &rewriter) {
  if (!isa<VectorType>(op.getType()) || matchPattern(op.getRhs(), m_Constant()))
    return failure();
  Value quotient = rewriter.clone(*op)->getResult(0);
  rewriter.replaceOpWithNewOp<LLVM::CallIntrinsicOp>(
      op, op.getType(), rewriter.getStringAttr("llvm.arithmetic.fence"),
      quotient);
  return success();
}

struct LowerVectors : impl::LowerVectorsPassBase<LowerVectors> {
  using Base::Base;

  void runOnOperation() override {
    cpu::lowerRareBranches(getOperation());
    RewritePatternSet patterns(&getContext());
    patterns.add(lowerAvx512);
    if (isX86)
      patterns.add(lowerExtremum<arith::MaximumFOp>)
          .add(lowerExtremum<arith::MinimumFOp>)
          .add(fenceQuotient);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

} // namespace
} // namespace pw

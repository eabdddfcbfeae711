// The instructions of LLVM itself.

#include "lib/Estimate/PtxPrices.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/KnownBits.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace llvm;

namespace pw::estimate {
namespace {

using namespace ptx;
using Kind = Access::Kind;

/// `price` is that of one element, or of a pair of halves.
Price onElements(Type *type, Price price) {
  auto *vector = dyn_cast<FixedVectorType>(type);
  if (!vector)
    return price;
  double count = vector->getNumElements();
  Price all{{}, price.latency};
  all.instructions.add(price.instructions, type->getScalarSizeInBits() == 16
                                               ? std::ceil(count / 2)
                                               : count);
  return all;
}

/// An instruction holds only the upper word of an f64 constant.
Price priceArithmetic(const Instruction &op) {
  if (!op.getType()->getScalarType()->isDoubleTy())
    return onElements(op.getType(), plain());
  Price price = wide();
  for (const Value *operand : op.operands())
    if (const auto *constant = dyn_cast<ConstantFP>(operand))
      price.instructions.issued +=
          constant->getValue().bitcastToAPInt().countr_zero() < 32;
  return onElements(op.getType(), price);
}

/// The registers of one element.
double countWords(Type *type) {
  return type->getScalarSizeInBits() > 32 ? 2 : 1;
}

bool isSaturation(const CallInst &call) {
  using namespace PatternMatch;
  auto clamp = m_Intrinsic<Intrinsic::minnum>(
      m_Intrinsic<Intrinsic::maxnum>(m_Value(), m_AnyZeroFP()), m_FPOne());
  return match(&call, clamp) ||
         (call.hasOneUse() && match(call.user_back(), clamp));
}

Price priceCall(const CallInst &call) {
  if (call.isInlineAsm())
    return priceAssembly(call);
  if (StringRef name = call.getCalledOperand()->getName();
      name.consume_front("llvm.nvvm."))
    return priceIntrinsic(call, name);
  Type *type = call.getType(), *element = type->getScalarType();
  switch (call.getIntrinsicID()) {
  case Intrinsic::fabs:
  case Intrinsic::expect:
  case Intrinsic::assume:
  case Intrinsic::lifetime_start:
  case Intrinsic::lifetime_end:
    return {};
  case Intrinsic::fma:
  case Intrinsic::fmuladd:
    return priceArithmetic(call);
  case Intrinsic::sqrt:
    return onElements(type, root(element));
  case Intrinsic::maxnum:
  case Intrinsic::minnum:
    // A clamp from 0 to 1 is a modifier of the instruction before it.
    if (element->isFloatTy() && isSaturation(call))
      return {};
    return onElements(type, logic(element->isDoubleTy() ? 4 : 1));
  case Intrinsic::maximum:
  case Intrinsic::minimum:
    // f64 has no such instruction that keeps NaN.
    return onElements(type,
                      element->isDoubleTy()
                          ? Price{{.issued = 10, .logic = 7, .f64 = 3}, 35}
                          : logic());
  case Intrinsic::roundeven:
  case Intrinsic::floor:
  case Intrinsic::ceil:
  case Intrinsic::trunc:
  case Intrinsic::fptosi_sat:
  case Intrinsic::fptoui_sat:
  case Intrinsic::ctpop:
  case Intrinsic::ctlz:
  case Intrinsic::cttz:
    return onElements(type, special());
  default:
    return onElements(type, logic(type->isIntOrIntVectorTy(64) ? 4 : 1));
  }
}

/// The registers that an integer needs, if its upper word is known or unused.
double countUsedWords(const Value *value, const DataLayout &layout) {
  return countWords(value->getType()) > 1 &&
                 computeKnownBits(value, layout).countMaxActiveBits() > 32 &&
                 ComputeMaxSignificantBits(value, layout) > 32 &&
                 !all_of(value->users(), IsaPred<TruncInst>)
             ? 2
             : 1;
}

bool isSum(const Instruction &op) {
  const auto *bits = dyn_cast<PossiblyDisjointInst>(&op);
  return op.getOpcode() == Instruction::Add ||
         op.getOpcode() == Instruction::Sub || (bits && bits->isDisjoint());
}

/// Logic and sums take three operands, and a sum takes a product or a shift.
bool joinsItsUser(const Instruction &op) {
  const auto *user =
      op.hasOneUse() ? dyn_cast<BinaryOperator>(op.user_back()) : nullptr;
  if (!user || user->getParent() != op.getParent())
    return false;
  bool fits =
      op.isBitwiseLogicOp() && !isSum(op)
          ? user->isBitwiseLogicOp()
          : isSum(*user) && (isSum(op) || op.getOpcode() == Instruction::Mul ||
                             op.getOpcode() == Instruction::Shl);
  // An instruction takes in one other, and that one no further.
  auto isBare = [](const Value *operand) {
    const auto *source = dyn_cast<BinaryOperator>(operand);
    return !source || !source->hasOneUse();
  };
  return fits && all_of(op.operands(), isBare) &&
         (user->getOperand(0) == &op || isBare(user->getOperand(0)));
}

Price priceIntegers(const Instruction &op) {
  // A comparison takes a further condition.
  if (op.getType()->isIntOrIntVectorTy(1))
    return logic(0.3);
  const DataLayout &layout = op.getDataLayout();
  double words = countUsedWords(&op, layout);
  const auto *constant = dyn_cast<ConstantInt>(op.getOperand(1));
  bool takesWord = constant && countWords(op.getType()) > 1 &&
                   (op.isShift() ? constant->getValue() == 32
                                 : op.getOpcode() == Instruction::And &&
                                       constant->getValue() == UINT32_MAX);
  if (takesWord || (words == 1 && joinsItsUser(op)))
    return {};
  switch (op.getOpcode()) {
  case Instruction::Mul:
    // One instruction gives both words of a product of two.
    return plain(countUsedWords(op.getOperand(0), layout) +
                 countUsedWords(op.getOperand(1), layout) - 1);
  case Instruction::Add:
  case Instruction::Sub:
  case Instruction::Shl:
    return integer(words);
  default:
    return logic(constant && !op.isShift() ? 1 : words);
  }
}

Price priceIntegerDivision(const Instruction &division) {
  bool isWide = countWords(division.getType()) > 1;
  if (isa<Constant>(division.getOperand(1)))
    return integer(isWide ? 12 : 3);
  // LLVM tests whether 64-bit operands fit 32 bits, as sizes usually do.
  return {{.issued = isWide ? 26.0 : 20.0, .logic = 6, .special = 3}, 130};
}

Price priceRounding(const Instruction &cast) {
  Type *from = cast.getOperand(0)->getType();
  if (cast.getType()->isVectorTy() && from->getScalarType()->isFloatTy())
    return onElements(cast.getType(), logic());
  if (from->isFloatTy() && isOnlyPacked(cast))
    return logic(0.5);
  // Only f16 has a quick conversion of one element.
  return onElements(from, from->isFloatTy() && cast.getType()->isHalfTy()
                              ? logic()
                              : special());
}

Price priceAtomic(const Instruction &atomic, unsigned value) {
  Access update{Kind::Atomic, 0, 0,
                getBytes(atomic, atomic.getOperand(value)->getType()), value};
  return ptx::access(update);
}

} // namespace

Price getPrice(const Instruction &instruction) {
  Type *type = instruction.getType();
  bool isDouble = type->getScalarType()->isDoubleTy();
  double words = countWords(type);
  switch (instruction.getOpcode()) {
  case Instruction::Call:
    return priceCall(cast<CallInst>(instruction));
  case Instruction::Load: {
    Access load{Kind::Load, 0, 0, getBytes(instruction, type)};
    load.skipsL1 = !cast<LoadInst>(instruction).isSimple();
    return ptx::access(load);
  }
  case Instruction::Store:
    return ptx::access(
        {Kind::Store, 1, 0,
         getBytes(instruction, instruction.getOperand(0)->getType()), 0});
  case Instruction::AtomicRMW:
    return priceAtomic(instruction, 1);
  case Instruction::AtomicCmpXchg:
    return priceAtomic(instruction, 2);
  case Instruction::Fence:
    return {.instructions = {.issued = 1},
            .latency = 2 * gpu::l2Cycles,
            .isBarrier = true};
  case Instruction::FAdd:
  case Instruction::FSub:
  case Instruction::FMul:
    return priceArithmetic(instruction);
  case Instruction::FDiv:
  case Instruction::FRem:
    return onElements(type, divide(type->getScalarType()));
  case Instruction::FCmp: {
    Type *compared = instruction.getOperand(0)->getType();
    return onElements(compared, countWords(compared) > 1 ? wide() : logic());
  }
  case Instruction::ICmp:
    return onElements(type,
                      logic(countWords(instruction.getOperand(0)->getType())));
  case Instruction::Select:
    return onElements(type, logic(type->isIntOrIntVectorTy(1) ? 0.5 : words));
  case Instruction::And:
  case Instruction::Or:
  case Instruction::Xor:
  case Instruction::LShr:
  case Instruction::AShr:
  case Instruction::Add:
  case Instruction::Sub:
  case Instruction::Shl:
  case Instruction::Mul:
    return onElements(type, priceIntegers(instruction));
  case Instruction::UDiv:
  case Instruction::SDiv:
  case Instruction::URem:
  case Instruction::SRem:
    return onElements(type, priceIntegerDivision(instruction));
  case Instruction::GetElementPtr:
    if (cast<GetElementPtrInst>(instruction).hasAllConstantIndices())
      return {};
    return integer(
        type->getPointerAddressSpace() == NVPTXAS::ADDRESS_SPACE_GLOBAL ? 1.5
                                                                        : 0.7);
  case Instruction::FPExt: {
    Price price;
    Price one = isDouble ? special() : integer();
    price.instructions.add(
        one.instructions,
        type->isVectorTy() ? cast<FixedVectorType>(type)->getNumElements() : 1);
    price.latency = one.latency;
    return price;
  }
  case Instruction::FPTrunc:
    return priceRounding(instruction);
  case Instruction::SIToFP:
  case Instruction::UIToFP:
  case Instruction::FPToSI:
  case Instruction::FPToUI:
    return onElements(type, special());
  case Instruction::SExt:
    return onElements(type, logic(0.5));
  case Instruction::InsertElement:
    return type->getScalarSizeInBits() < 32 ? logic(0.5) : Price{};
  case Instruction::Br:
    return cast<BranchInst>(instruction).isConditional() ? plain() : Price{};
  case Instruction::Switch:
    return plain(2);
  default:
    // The rest only give registers other names, or are modifiers of operands.
    return {};
  }
}

} // namespace pw::estimate

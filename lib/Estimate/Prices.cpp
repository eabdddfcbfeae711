// The rates are those of the table of costs in docs/estimates.md.

#include "lib/Estimate/Prices.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace pw::estimate {
namespace {

using Kind = Access::Kind;

Price plain(double count = 1) { return {{.issued = count}, 4 * count}; }
Price logic(double count = 1) {
  return {{.issued = count, .logic = count}, 5 * count};
}
/// ptxas gives these to the multipliers too, where those have time.
Price integer(double count = 1) {
  return {{.issued = count, .logic = count / 2}, 4 * count};
}
Price special() { return {{.issued = 1, .special = 1}, 18}; }
Price wide(double count = 1) {
  return {{.issued = count, .f64 = count}, 8 * count};
}
Price exchange() { return {{.issued = 1, .access = 1}, 24}; }

Price divide(Type *type) {
  if (type->isDoubleTy())
    return {{.issued = 21, .logic = 4, .special = 1, .f64 = 9}, 120};
  return {{.issued = 12, .logic = 1, .special = 1.8}, 55};
}

Price root(Type *type) {
  if (type->isDoubleTy())
    return {{.issued = 20, .logic = 3, .special = 1, .f64 = 9}, 120};
  return {{.issued = 10, .logic = 2, .special = 1}, 45};
}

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

int64_t getBytes(const Instruction &user, Type *type) {
  return static_cast<int64_t>(user.getDataLayout().getTypeStoreSize(type));
}

Price access(Access access) {
  constexpr int64_t widest = 16;
  return {{.issued = static_cast<double>(divideCeil(access.bytes, widest))},
          0,
          {access}};
}

/// ptxas rounds two halves at once if they only go into one register.
bool isOnlyPacked(const Value &half) {
  return all_of(half.users(), [](const User *user) {
    return isa<InsertElementInst>(user) ||
           (isa<BitCastInst>(user) && isOnlyPacked(*user));
  });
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

/// One instruction of PTX. An intrinsic's name is nearly its mnemonic.
class Statement {
public:
  Statement(const CallInst &call, StringRef mnemonic, StringRef operands)
      : call(call), mnemonic(mnemonic), operands(operands) {
    mnemonic.split(parts, '.');
  }

  Price getPrice() const {
    StringRef name = parts.front();
    if (name == "mma" || name == "wgmma")
      return multiplyMatrices();
    if (name == "cp")
      return copyAsynchronously();
    if (name == "ldmatrix" || name == "stmatrix")
      return moveMatrices();
    if (is_contained({"ld", "ldg", "st", "atom", "atomic", "red"}, name))
      return accessMemory();
    if (is_contained({"bar", "barrier", "barrier0", "membar", "fence"}, name))
      return synchronize();
    if (name == "cvt" || (name.drop_back().contains('2')))
      return convert();
    bool isExact = !has("approx") && !has("full"),
         isDouble = has("f64") || has("d");
    Type *type = isDouble ? Type::getDoubleTy(call.getContext())
                          : Type::getFloatTy(call.getContext());
    if (isExact && (name == "div" || name == "rcp"))
      return divide(type);
    if (isExact && name == "sqrt")
      return root(type);
    if (is_contained(
            {"ex2", "lg2", "rcp", "rsqrt", "sqrt", "tanh", "sin", "cos", "div"},
            name))
      return approximate(name);
    if (isDouble && name != "mov")
      return wide();
    return StringSwitch<Price>(name)
        .Cases({"shfl", "redux"}, exchange())
        .Case("match", Price{{.issued = 1, .access = 8}, 150})
        .Cases({"min", "max", "fmin", "fmax", "setp", "set", "selp"}, logic())
        .Cases({"and", "or", "xor", "lop3", "prmt", "shf", "vote"}, logic())
        .Case("mov", Price{})
        .Default(plain());
  }

private:
  bool has(StringRef part) const { return is_contained(parts, part); }
  bool isPacked() const { return mnemonic.contains("16x2"); }

  Price approximate(StringRef name) const {
    // Without `ftz`, an f32 subnormal is scaled before and after.
    bool scales = !has("ftz") && name != "tanh" && !mnemonic.contains("16");
    double count = isPacked() ? 2 : 1;
    return {{.issued = count + (scales ? 3 : 0),
             .logic = scales ? 1.0 : 0.0,
             .special = count},
            scales ? 30.0 : 18.0};
  }

  Price convert() const {
    bool widens =
        parts.size() == 3 && parts[1] == "f32" && parts[2].ends_with("f16");
    if (mnemonic.contains("f16") && isOnlyPacked(call))
      return logic(0.5);
    return isPacked() ? logic() : widens ? integer() : special();
  }

  Price synchronize() const {
    bool isFence = parts.front() == "membar" || parts.front() == "fence";
    // A fence for the whole device waits for L2 to confirm the stores.
    double cycles = has("warp") || has("proxy") || (isFence && has("cta")) ? 8
                    : isFence ? 2 * gpu::l2Cycles
                              : 30;
    return {
        .instructions = {.issued = 1}, .latency = cycles, .isBarrier = true};
  }

  Price multiplyMatrices() const {
    SmallVector<StringRef> sizes;
    static const Regex shape("m([0-9]+)n([0-9]+)k([0-9]+)");
    if (!shape.match(mnemonic, &sizes))
      return {{.issued = 1}, has("wait_group") ? 60.0 : 0.0};
    double rows = 0, columns = 0, terms = 0;
    sizes[1].getAsDouble(rows);
    sizes[2].getAsDouble(columns);
    sizes[3].getAsDouble(terms);
    double work = rows * columns * terms *
                  (has("f64")    ? 16
                   : has("tf32") ? 2
                                 : 1);
    // mma.sync reaches only 70% of what wgmma does.
    if (parts.front() == "mma")
      return {{.issued = 1, .tensor = work / 0.7}, 33};
    // Four warps share it. They read its right operand from shared memory, and
    // its left one too unless that is a list of registers.
    double read = 2 * terms * (columns + (operands.count('{') > 1 ? 0 : rows));
    return {{.issued = 2,
             .access = read / gpu::cacheLineBytes / 4,
             .tensor = work / 4},
            0};
  }

  /// The access at the statement's address of that number.
  std::optional<Access> findAccess(unsigned number, Kind kind,
                                   int64_t bytes) const {
    if (!call.isInlineAsm()) {
      for (const Use &argument : call.args())
        if (argument->getType()->isPointerTy() && !number--)
          return Access{kind, argument.getOperandNo(), 0, bytes};
      return std::nullopt;
    }
    StringRef text = operands;
    for (unsigned skipped = 0; skipped <= number; ++skipped)
      text = text.split('[').second;
    text = text.ltrim(" ${");
    auto constraints =
        cast<InlineAsm>(call.getCalledOperand())->ParseConstraints();
    unsigned outputs = count_if(constraints, [](const auto &constraint) {
      return constraint.Type == InlineAsm::isOutput;
    });
    unsigned position = 0;
    if (text.consumeInteger(10, position) || position < outputs ||
        position - outputs >= call.arg_size())
      return std::nullopt;
    Access found{kind, position - outputs, 0, bytes};
    text = text.ltrim("} +");
    text.consumeInteger(10, found.offset);
    return found;
  }

  Price accessMemory() const {
    StringRef name = parts.front();
    int64_t bits = 32, count = has("v4") ? 4 : has("v2") ? 2 : 1;
    parts.back().drop_while(isAlpha).getAsInteger(10, bits);
    std::optional<Access> found =
        findAccess(0,
                   name.starts_with("ld") ? Kind::Load
                   : name == "st"         ? Kind::Store
                                          : Kind::Atomic,
                   call.isInlineAsm() || call.getType()->isVoidTy()
                       ? count * bits / 8
                       : getBytes(call, call.getType()));
    if (!found)
      return plain();
    found->isShared = mnemonic.contains("shared");
    found->skipsL1 = has("cg") || has("volatile") || has("gpu");
    return access(*found);
  }

  Price moveMatrices() const {
    std::optional<Access> found = findAccess(
        0, parts.front() == "ldmatrix" ? Kind::Load : Kind::Store, 16);
    if (!found)
      return plain();
    found->isShared = true;
    found->lanes = has("x4") ? 32 : has("x2") ? 16 : 8;
    return access(*found);
  }

  /// The number at the end of an intrinsic's name, or else the first operand
  /// that is one.
  std::optional<unsigned> findCount() const {
    unsigned count = 0;
    SmallVector<StringRef> pieces = parts;
    operands.split(pieces, ',');
    for (StringRef piece : pieces)
      if (!piece.trim().getAsInteger(10, count))
        return count;
    for (Value *argument : call.args())
      if (auto *constant = dyn_cast<ConstantInt>(argument))
        return constant->getZExtValue();
    return std::nullopt;
  }

  Price copyAsynchronously() const {
    Price price = plain();
    price.commitsCopies = mnemonic.contains("commit");
    if (mnemonic.contains("wait"))
      price.pendingCopies = findCount().value_or(0);
    int64_t bytes = findCount().value_or(16);
    std::optional<Access> to = findAccess(0, Kind::Store, bytes),
                          from = findAccess(1, Kind::AsyncLoad, bytes);
    if (to && from) {
      to->isShared = true;
      from->skipsL1 = has("cg");
      price.accesses = {*to, *from};
    }
    return price;
  }

  const CallInst &call;
  StringRef mnemonic, operands;
  SmallVector<StringRef> parts;
};

Price priceAssembly(const CallInst &call) {
  SmallVector<StringRef> statements;
  cast<InlineAsm>(call.getCalledOperand())
      ->getAsmString()
      .split(statements, ';');
  constexpr StringLiteral blanks = " \t\n";
  Price all;
  for (StringRef text : statements) {
    text = text.ltrim(" \t\n{}$()");
    if (text.starts_with("@"))
      text = text.substr(text.find_first_of(blanks)).ltrim();
    if (text.empty() || text.starts_with("."))
      continue;
    size_t end = text.find_first_of(blanks);
    Price one =
        Statement(call, text.take_front(end), text.substr(end)).getPrice();
    all.instructions.add(one.instructions);
    all.latency += one.latency;
    append_range(all.accesses, one.accesses);
    all.isBarrier |= one.isBarrier;
    all.commitsCopies |= one.commitsCopies;
    if (one.pendingCopies)
      all.pendingCopies = one.pendingCopies;
  }
  return all;
}

/// The registers of one element.
double countWords(Type *type) {
  return type->getScalarSizeInBits() > 32 ? 2 : 1;
}

Price priceCall(const CallInst &call) {
  if (call.isInlineAsm())
    return priceAssembly(call);
  StringRef name = call.getCalledOperand()->getName();
  if (name.consume_front("llvm.nvvm."))
    return Statement(call, name, "").getPrice();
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
  return access(update);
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
    return access(load);
  }
  case Instruction::Store:
    return access({Kind::Store, 1, 0,
                   getBytes(instruction, instruction.getOperand(0)->getType()),
                   0});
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
    // One instruction takes three operands, and a comparison takes a further
    // condition.
    return onElements(type, logic(type->isIntOrIntVectorTy(1) ? 0.3
                                  : isa<Constant>(instruction.getOperand(1))
                                      ? 0.8
                                      : 0.8 * words));
  case Instruction::LShr:
  case Instruction::AShr:
    return onElements(type, logic(words));
  case Instruction::Add:
  case Instruction::Sub:
    return onElements(type, integer(0.8 * words));
  case Instruction::Shl:
    return onElements(type, integer(0.7 * words));
  case Instruction::Mul:
    return onElements(type, plain(words > 1 ? 3 : 1));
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

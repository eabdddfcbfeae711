// The rates are those of the table of costs in docs/estimates.md.

#include "lib/Estimate/PtxPrices.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace pw::estimate::ptx {

Price plain(double count) { return {{.issued = count}, 4 * count}; }
Price logic(double count) {
  return {{.issued = count, .logic = count}, 5 * count};
}
Price integer(double count) {
  return {{.issued = count, .logic = count / 2}, 4 * count};
}
Price special() { return {{.issued = 1, .special = 1}, 18}; }
Price wide(double count) {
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

int64_t getBytes(const Instruction &user, Type *type) {
  return static_cast<int64_t>(user.getDataLayout().getTypeStoreSize(type));
}

Price access(Access access) {
  constexpr int64_t widest = 16;
  return {{.issued = static_cast<double>(divideCeil(access.bytes, widest))},
          0,
          {access}};
}

bool isOnlyPacked(const Value &half) {
  return all_of(half.users(), [](const User *user) {
    return isa<InsertElementInst>(user) ||
           (isa<BitCastInst>(user) && isOnlyPacked(*user));
  });
}

namespace {

using Kind = Access::Kind;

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

} // namespace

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

Price priceIntrinsic(const CallInst &call, StringRef name) {
  return Statement(call, name, "").getPrice();
}

} // namespace pw::estimate::ptx

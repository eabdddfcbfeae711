// Lets math be written as formulas, for any float type, width and target.

#ifndef PW_PASSES_MATH_BUILDER_H
#define PW_PASSES_MATH_BUILDER_H

#include "dialects/kernel/Ops.h"
#include "mlir/IR/SymbolTable.h"

#include <map>

namespace pw::math {

struct Features {
  bool fma, rounding, f16, avx512, fast, gpu;
};

class Builder;

/// A float, integer or boolean: a scalar, or a vector of them.
struct Num {
  Builder *builder = nullptr;
  mlir::Value value;

  operator mlir::Value() const { return value; }
  const Features &features() const;
  mlir::Type element() const;
  bool isSingle() const { return element().isF32(); }
  /// One of two things: for f32, or for f64.
  template <typename T>
  T pick(T single, T wide) const {
    return isSingle() ? single : wide;
  }
  int64_t width() const { return element().getIntOrFloatBitWidth(); }
  int64_t fractionBits() const { return pick(23, 52); }

  /// Constants of this type.
  Num constant(double number) const;
  Num integer(const llvm::APInt &bits) const;
  Num integer(uint64_t bits) const;
  std::optional<double> getConstant() const;
};

/// Builds in one block, and builds each expression once.
class Builder {
public:
  Builder(mlir::SymbolTable &symbols, Features features,
          mlir::Location location)
      : ops(location, location.getContext()), features(features),
        symbols(symbols) {}

  Num wrap(mlir::Value value) { return {this, value}; }

  template <typename Op, typename... Arguments>
  Num make(Arguments... arguments) {
    return wrap(built({Key(mlir::TypeID::get<Op>()), Key(arguments)...}, [&] {
      return ops.createOrFold<Op>(unwrap(arguments)...);
    }));
  }
  Num constant(mlir::Type type, mlir::TypedAttr scalar);
  Num instruction(kernel::Instruction instruction,
                  llvm::ArrayRef<mlir::Value> operands);
  /// A GPU's instruction, as kernel.approx names it.
  Num approximate(llvm::StringRef function, Num x,
                  bool keepsSubnormals = false);

  /// The two in the order in which they first came, so that f(a, b) and f(b, a)
  /// can share their symmetric steps.
  std::pair<Num, Num> inFirstOrder(Num a, Num b);

  using Nums = llvm::SmallVector<Num, 3>;
  using SlowPath = llvm::function_ref<Nums(llvm::ArrayRef<Num>)>;
  /// `usual`, but where `condition` holds the results of `slowPath`, which is
  /// built on scalars and may not be rare in turn.
  Nums rarely(Num condition, llvm::StringRef name, llvm::ArrayRef<Num> inputs,
              llvm::ArrayRef<Num> usual, SlowPath slowPath);
  /// Replaces `state` with `step(state)` while `goesOn(state)`, in a slow path.
  Nums loop(llvm::ArrayRef<Num> state,
            llvm::function_ref<Num(llvm::ArrayRef<Num>)> goesOn, SlowPath step);

  mlir::ImplicitLocOpBuilder ops;
  const Features features;

private:
  struct Key {
    Key(Num x)
        : bits(reinterpret_cast<uintptr_t>(x.value.getAsOpaquePointer())) {}
    template <typename T>
    Key(T x) {
      if constexpr (std::is_enum_v<T>)
        bits = static_cast<uintptr_t>(x);
      else
        bits = reinterpret_cast<uintptr_t>(x.getAsOpaquePointer());
    }
    auto operator<=>(const Key &) const = default;
    uintptr_t bits;
  };
  template <typename T>
  static auto unwrap(T x) {
    if constexpr (std::is_same_v<T, Num>)
      return x.value;
    else
      return x;
  }
  mlir::Value built(std::vector<Key> key,
                    llvm::function_ref<mlir::Value()> build);
  Nums wrapAll(mlir::ValueRange values);

  mlir::SymbolTable &symbols;
  std::map<std::vector<Key>, mlir::Value> known;
  llvm::DenseSet<std::pair<mlir::Value, mlir::Value>> orders;
};

/// An operand that may be written as a plain number.
struct Operand {
  Operand(Num x) : num(x) {}
  Operand(double x) : number(x) {}
  Num as(Num like) const { return num.value ? num : like.constant(number); }
  Num num;
  double number = 0;
};

Num operator-(Num x);
Num operator!(Num x);
#define PW_DECLARE_OPERATOR(op)                                                \
  Num operator op(Num a, Operand b);                                           \
  inline Num operator op(double a, Num b) { return b.constant(a) op b; }
PW_DECLARE_OPERATOR(+)
PW_DECLARE_OPERATOR(-)
PW_DECLARE_OPERATOR(*)
PW_DECLARE_OPERATOR(/)
PW_DECLARE_OPERATOR(&)
PW_DECLARE_OPERATOR(|)
PW_DECLARE_OPERATOR(^)
PW_DECLARE_OPERATOR(<<)
PW_DECLARE_OPERATOR(>>) // Shifts zeros in.
PW_DECLARE_OPERATOR(<)
PW_DECLARE_OPERATOR(>)
PW_DECLARE_OPERATOR(>=)
#undef PW_DECLARE_OPERATOR
Num equal(Num a, Operand b);
Num isNaN(Num x);

Num select(Num condition, Num a, Operand b);
Num select(Num condition, double a, Num b);
Num abs(Num x);
Num sqrt(Num x);
Num copySign(Num magnitude, Num sign);
/// These keep a NaN in `x`, and are one instruction on x86.
Num atMost(Num x, Operand limit);
Num atLeast(Num x, Operand limit);

/// a·b + c, rounded once or twice, whichever is faster.
Num mad(Num a, Operand b, Operand c);
/// a·b + c with an exact product, also where the target has no instruction for
/// it.
Num fma(Num a, Operand b, Operand c);

Num toBits(Num x);
Num fromBits(Num bits);
Num bitcast(Num x, mlir::Type element);
/// Converts between any two widths of float or integer; integers are unsigned,
/// except to or from a float.
Num convert(Num x, mlir::Type element);
Num signBit(Num x);

/// Adding this to a small float rounds it, and leaves the integer in the low
/// bits.
inline double roundingMagic(Num x) { return x.pick(0x1.8p23, 0x1.8p52); }
/// The same with twice the exponent's bias, which saves `scale` a step on a
/// GPU.
inline double scalingMagic(Num x) {
  return roundingMagic(x) + x.pick(254, 2046);
}
/// x·2ⁿ for a whole n up to twice the exponent range, rounded once for x
/// near 1.
Num scale(Num x, Num n);
/// The same, and cheaper, for n ≤ 0 down to where any result is 0.
Num scaleDown(Num x, Num n);

/// x = mantissa·2^exponent with the mantissa in [0.75, 1.5). For 0, infinity,
/// NaN and negative numbers, one of the two carries what the logarithm should
/// be.
struct Split {
  Num exponent, mantissa;
};
Split split(Num x);
/// The same, and cheaper, for a positive normal x.
Split splitNormal(Num x);

struct Polynomial {
  std::initializer_list<double> single, wide;
};
#include "passes/Math/Coefficients.inc"
Num evaluate(const Polynomial &polynomial, Num x);

} // namespace pw::math

#endif // PW_PASSES_MATH_BUILDER_H

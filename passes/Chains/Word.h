// Arithmetic on i32 values in a thread's code, written with C++'s operators.
// All of it is on positions, so nothing overflows, and what is divided is never
// negative.

#ifndef PW_PASSES_CHAINS_WORD_H
#define PW_PASSES_CHAINS_WORD_H

#include "dialects/kernel/Ops.h"

namespace pw::chains {

class Word {
public:
  Word(mlir::ImplicitLocOpBuilder &builder, int64_t number)
      : builder(&builder),
        value(mlir::arith::ConstantIntOp::create(builder, number, 32)) {}
  /// From an i32 or an index.
  Word(mlir::ImplicitLocOpBuilder &builder, mlir::Value given)
      : builder(&builder),
        value(given.getType().isIndex()
                  ? builder.createOrFold<mlir::arith::IndexCastOp>(
                        builder.getI32Type(), given)
                  : given) {}

  operator mlir::Value() const { return value; }
  mlir::Value toIndex() const {
    return builder->createOrFold<mlir::arith::IndexCastOp>(
        builder->getIndexType(), value);
  }

  Word operator+(auto other) const {
    return apply<mlir::arith::AddIOp>(other,
                                      mlir::arith::IntegerOverflowFlags::nsw);
  }
  Word operator-(auto other) const {
    return apply<mlir::arith::SubIOp>(other,
                                      mlir::arith::IntegerOverflowFlags::nsw);
  }
  Word operator*(auto other) const {
    return apply<mlir::arith::MulIOp>(other,
                                      mlir::arith::IntegerOverflowFlags::nsw);
  }
  Word operator/(auto other) const {
    return apply<mlir::arith::DivUIOp>(other);
  }
  Word operator%(auto other) const {
    return apply<mlir::arith::RemUIOp>(other);
  }
  Word operator^(auto other) const { return apply<mlir::arith::XOrIOp>(other); }
  Word min(auto other) const { return apply<mlir::arith::MinSIOp>(other); }
  Word max(auto other) const { return apply<mlir::arith::MaxSIOp>(other); }
  Word ceilDivide(int64_t divisor) const {
    return (*this + (divisor - 1)) / divisor;
  }

  mlir::Value operator<(auto other) const {
    return builder->createOrFold<mlir::arith::CmpIOp>(
        mlir::arith::CmpIPredicate::slt, value, wrap(other));
  }
  /// This word where `condition` holds, and `other` elsewhere.
  Word where(mlir::Value condition, auto other) const {
    return {*builder, builder->createOrFold<mlir::arith::SelectOp>(
                          condition, value, wrap(other))};
  }

private:
  mlir::Value wrap(Word other) const { return other; }
  mlir::Value wrap(int64_t number) const { return Word(*builder, number); }
  template <typename Op>
  Word apply(auto other, auto... flags) const {
    return {*builder, builder->createOrFold<Op>(value, wrap(other), flags...)};
  }

  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

/// An scf.for. Its body takes the carried values, and gives the next ones.
llvm::SmallVector<mlir::Value> repeat(
    mlir::ImplicitLocOpBuilder &builder, Word begin, Word end, int64_t step,
    mlir::ValueRange carried,
    llvm::function_ref<llvm::SmallVector<mlir::Value>(Word, mlir::ValueRange)>
        body);
/// Combines a value over each `count` neighbouring lanes of a warp.
mlir::Value combineLanes(mlir::ImplicitLocOpBuilder &builder,
                         kernel::Combiner combiner, mlir::Value value,
                         int32_t count);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_WORD_H

// Builds the scalar code of a chain, in a canonical form. Equal expressions are
// one value, so that the totals of a chain can be compared.
//
// Sums of indices become one kernel.index. Inexact values are also rearranged:
// constant factors move outward, where they merge or leave the loop, and in a
// relaxed chain nothing is rounded to a half. So with s = q·k,
//
//   exp(select(mask, s / 8, -inf) - max(select(mask, s / 8, -inf)))
//
// becomes exp((y - max(y)) * 0.125), where y = select(mask, s, -inf).

#ifndef PW_PASSES_CHAINS_SCALARS_H
#define PW_PASSES_CHAINS_SCALARS_H

#include "passes/Chains/Traits.h"

namespace pw::chains {

/// scale · Π factors / Π divisors where all gates hold, and 0 elsewhere.
struct Product {
  double scale = 1;
  llvm::SmallVector<mlir::Value> factors = {}, divisors = {}, gates = {};
};

struct Scaled {
  double scale;
  mlir::Value value;
};

class Scalars {
public:
  Scalars(ChainOp chain, bool isRelaxed)
      : builder(mlir::ImplicitLocOpBuilder::atBlockEnd(chain.getLoc(),
                                                       chain.getBody())),
        traits(chain), isRelaxed(isRelaxed) {}

  /// The result of an op like `op`, on other operands.
  mlir::Value apply(mlir::Operation *op, mlir::ValueRange operands);
  /// Builds the op as it is, unless it folds or is there already.
  template <typename Op, typename... Arguments>
  mlir::Value make(Arguments... arguments) {
    return intern(builder.createOrFold<Op>(arguments...));
  }
  template <typename Op, typename... Arguments>
  mlir::Value access(const Linear &position, Arguments... arguments) {
    return intern(kernel::createAccess<Op>(builder, builder.getLoc(), position,
                                           arguments...));
  }

  mlir::Value constant(double number);

  mlir::Value multiply(mlir::Value a, mlir::Value b);
  mlir::Value subtract(mlir::Value a, mlir::Value b);
  mlir::Value select(mlir::Value condition, mlir::Value a, mlir::Value b);
  mlir::Value scale(double factor, mlir::Value x);
  /// The constant factor of an inexact value, and the rest.
  Scaled unscale(mlir::Value x);

  Product factorize(mlir::Value x);
  mlir::Value multiplyOut(const Product &product);

  mlir::ImplicitLocOpBuilder builder;
  TraitAnalysis traits;

private:
  struct SameOp : llvm::DenseMapInfo<mlir::Operation *> {
    static unsigned getHashValue(mlir::Operation *op);
    static bool isEqual(mlir::Operation *a, mlir::Operation *b);
  };

  mlir::Value intern(mlir::Value value);
  bool isInexact(mlir::Value x) {
    return x.getType().isF32() && traits.of(x).isInexact;
  }
  mlir::Value simplifyFloats(mlir::Operation *op, mlir::ValueRange operands);
  mlir::Value simplifyIndices(mlir::Operation *op, mlir::ValueRange operands);
  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value unround(mlir::Value x, int depth = 0);
  mlir::Value ungate(mlir::Value x, llvm::ArrayRef<mlir::Value> gates,
                     int depth = 0);

  bool isRelaxed;
  llvm::DenseSet<mlir::Operation *, SameOp> built;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_SCALARS_H

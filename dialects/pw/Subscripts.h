// The letters that name the axes of a product, as in einsum.

#ifndef PW_DIALECTS_PW_SUBSCRIPTS_H
#define PW_DIALECTS_PW_SUBSCRIPTS_H

#include "dialects/pw/Expr.h"

namespace pw {

struct Subscripts {
  /// Splits "a,b->result" without checking it.
  static Subscripts split(llvm::StringRef text);
  std::string str() const { return a + "," + b + "->" + result; }

  /// In both operands and the result.
  std::string getBatch() const { return common(common(result, a), b); }
  /// In both operands alone.
  std::string getSummed() const { return without(a, result); }
  /// In the result and in `a` alone.
  std::string getRows() const { return without(a, b); }
  /// In the result and in `b` alone.
  std::string getColumns() const { return without(b, a); }

  /// The letters of `term` that `other` has, in the order of `term`.
  static std::string common(llvm::StringRef term, llvm::StringRef other);
  /// Those that it lacks.
  static std::string without(llvm::StringRef term, llvm::StringRef other);
  /// The position in `term` of each of `letters`.
  static llvm::SmallVector<int64_t> locate(llvm::StringRef letters,
                                           llvm::StringRef term);

  std::string a, b, result;
};

/// A pw.contract, or a pw.mul if nothing is summed.
Expr contract(Expr a, Expr b, const Subscripts &subscripts);

/// `x`, whose axes are named by `from`, with those of `to`. Each axis that it
/// lacks has size 1.
Expr arrange(Expr x, llvm::StringRef from, llvm::StringRef to);

} // namespace pw

#endif // PW_DIALECTS_PW_SUBSCRIPTS_H

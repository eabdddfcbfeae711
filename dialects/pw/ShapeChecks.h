// The checks that several shape rules share. Each reports to its solver.

#ifndef PW_DIALECTS_PW_SHAPECHECKS_H
#define PW_DIALECTS_PW_SHAPECHECKS_H

#include "dialects/pw/ShapeSolver.h"

namespace pw {

/// `text`, followed by the axis on which two shapes clash.
std::string onAxis(const llvm::Twine &text, int64_t axis);

bool checkAxis(ShapeSolver &solver, int64_t axis, int64_t rank);
bool checkDistinctAxes(ShapeSolver &solver, llvm::ArrayRef<int64_t> axes,
                       int64_t rank);

/// Requires that `from` broadcasts to `to`. `text` names them {0} and {1}.
void stretchTo(ShapeSolver &solver, const Shape &from, const Shape &to,
               llvm::StringRef text);

/// The shape of `x` without `axes`, or with 1s for them. With `needsElements`,
/// they must not be empty.
Shape reducedShape(ShapeSolver &solver, mlir::Value x,
                   llvm::ArrayRef<int64_t> axes, bool keepDims,
                   bool needsElements = false);

/// The shape of `x`, which has `axes`.
Shape sameShape(ShapeSolver &solver, mlir::Value x,
                llvm::ArrayRef<int64_t> axes);

} // namespace pw

#endif // PW_DIALECTS_PW_SHAPECHECKS_H

#include "dialects/pw/ShapeChecks.h"

#include "dialects/pw/Ops.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pw {

std::string onAxis(const Twine &text, int64_t axis) {
  return (text + ": the sizes clash on axis " + Twine(axis)).str();
}

bool checkAxis(ShapeSolver &solver, int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank)
    return true;
  solver.fail(
      llvm::formatv("axis {0} is out of range for rank {1}", axis, rank));
  return false;
}

bool checkDistinctAxes(ShapeSolver &solver, ArrayRef<int64_t> axes,
                       int64_t rank) {
  SmallVector<bool> seen(rank);
  for (int64_t axis : axes) {
    if (!checkAxis(solver, axis, rank))
      return false;
    if (std::exchange(seen[wrapAxis(axis, rank)], true)) {
      solver.fail("names axis " + Twine(wrapAxis(axis, rank)) + " twice");
      return false;
    }
  }
  return true;
}

void stretchTo(ShapeSolver &solver, const Shape &from, const Shape &to,
               StringRef text) {
  if (from.size() > to.size()) {
    solver.fail(
        Clash{(text + ": the ranks do not allow it").str(), {from, to}});
    return;
  }
  size_t skipped = to.size() - from.size();
  for (size_t axis = skipped; axis < to.size(); ++axis)
    solver.stretch(from[axis - skipped], to[axis],
                   [&] { return Clash{onAxis(text, axis), {from, to}}; });
}

Shape reducedShape(ShapeSolver &solver, Value x, ArrayRef<int64_t> axes,
                   bool keepDims, bool needsElements) {
  Shape whole = solver.shapeOf(x), shape;
  if (!checkDistinctAxes(solver, axes, whole.size()))
    return {};
  SmallVector<int64_t> reduced = wrapAxes(axes, whole.size());
  for (int64_t axis = 0, rank = whole.size(); axis < rank; ++axis) {
    if (!llvm::is_contained(reduced, axis)) {
      shape.push_back(whole[axis]);
      continue;
    }
    if (keepDims)
      shape.push_back(solver.constant(1));
    if (needsElements)
      solver.atMost(solver.constant(1), whole[axis], [&] {
        return Clash{"has no value: axis " + std::to_string(axis) +
                         " of {0} is empty",
                     {whole}};
      });
  }
  return shape;
}

Shape sameShape(ShapeSolver &solver, Value x, ArrayRef<int64_t> axes) {
  Shape shape = solver.shapeOf(x);
  checkDistinctAxes(solver, axes, shape.size());
  return shape;
}

} // namespace pw

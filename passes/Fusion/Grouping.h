// Decides which kernel computes what.
//
// A *root* is a tensor that some kernel must produce whole: a result, a
// reduction, a product, a scatter, running values, or a value that is cheaper
// to store than to recompute. Everything else is computed on demand inside each
// kernel that needs it. A root joins an earlier kernel whenever it can be
// computed at that kernel's points.

#ifndef PW_PASSES_FUSION_GROUPING_H
#define PW_PASSES_FUSION_GROUPING_H

#include "passes/Fusion/Updates.h"

#include <deque>

namespace pw::fusion {

/// One scalar of a kernel: an element that it loads or computes.
struct Step {
  Element element;
  bool isLoad = false;
  /// The steps for the op's operands. A product's are loads with one more axis.
  /// A gather's last is its table, with one more axis for each index.
  llvm::SmallVector<unsigned, 2> inputs = {};
  /// For a reduction. `over` also has a scatter's indexed axes, or a scan's.
  Axes over = 0, per = 0;
};

struct Root {
  mlir::Value tensor;
  Point point;
  unsigned step;
};

/// A kernel in the making, or a whole loop.
struct Group {
  /// The body that it runs in, and that body's loop.
  mlir::Block *block = nullptr;
  Group *parent = nullptr;
  /// For a loop, which has no steps and no roots itself.
  kernel::LoopOp loop = {};
  Shape sizes;
  std::vector<Step> steps;
  llvm::SmallVector<Root> roots;
  /// The groups that must run before and after this one.
  llvm::SetVector<Group *> before, after;
  /// Why the first root did not join an earlier kernel.
  llvm::StringRef reason;

  /// The step for a tensor at a numbered point.
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, unsigned> stepOf;
  llvm::DenseMap<mlir::Value, unsigned> copies;
  llvm::SmallSetVector<Axes, 2> reducedAxes;
  Axes rowAxes = 0;
  unsigned streams = 0;
  bool hasProduct = false, hasScatter = false;
  /// No other root may join.
  bool isClosed = false;

  unsigned getRank() const { return sizes.size(); }
  /// This group or the loop around it that runs in `body`; null for none.
  Group *liftTo(mlir::Block *body);
  /// `other` may run in a body around this one's.
  void runAfter(Group *other);
  llvm::DenseSet<Group *> findLater();
};

struct Plan {
  std::deque<Group> groups;
  /// The group that produces each root.
  llvm::DenseMap<mlir::Value, Group *> homes;
};

Plan groupOps(mlir::func::FuncOp function, const Updates &updates,
              Sizes &sizes);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_GROUPING_H

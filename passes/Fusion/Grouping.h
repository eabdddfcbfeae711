// Decides which kernel computes what.
//
// A *root* is a tensor that some kernel must produce whole. Reductions, matrix
// products, scatters and ops that need whole axes always give roots. So do the
// function's results, and pointwise values that are cheaper to store than to
// compute again. Everything else is computed inside each kernel that needs it.
//
// A *group* is the roots of one kernel, with the dataflow graph that computes
// them. The roots are visited in program order. Each joins an earlier group if
// it can be computed at that kernel's points, and otherwise starts a new one.

#ifndef PW_PASSES_FUSION_GROUPING_H
#define PW_PASSES_FUSION_GROUPING_H

#include "passes/Fusion/Updates.h"
#include "passes/Target/CostModel.h"

#include <deque>

namespace pw::fusion {

/// A node of a kernel's dataflow graph: an element that it loads or computes.
struct Node {
  Element element;
  bool isLoad = false, isReduction = false;
  /// The nodes for the op's operands. A product's are loads with one more axis.
  /// A gather's last is its table, with one more axis for each index.
  llvm::SmallVector<unsigned, 2> inputs = {};
  /// The axes that a reduction combines, that a scatter indexes by data, or
  /// that an op needs whole.
  Axes over = 0;
  /// The axes that a reduction keeps.
  Axes per = 0;
};

struct Root {
  mlir::Value tensor;
  Point point;
  unsigned node;
};

/// A kernel that is being planned. A loop is a group too, so that it has a
/// place in the order of the kernels around it.
struct Group {
  /// The body that it runs in, and that body's loop.
  mlir::Block *block = nullptr;
  Group *parent = nullptr;
  /// For a loop, which has no nodes and no roots itself.
  kernel::LoopOp loop = {};
  Shape sizes;
  std::vector<Node> nodes;
  llvm::SmallVector<Root> roots;
  /// The groups that must run before and after this one.
  llvm::SetVector<Group *> before, after;
  /// Why the first root did not join an earlier kernel.
  llvm::StringRef reason;

  /// The node for a tensor at a numbered point.
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, unsigned> nodeOf;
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
              const CostModel &costs, Sizes &sizes);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_GROUPING_H

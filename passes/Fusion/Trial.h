// Works out whether a root can be computed in a group, and with which steps.

#ifndef PW_PASSES_FUSION_TRIAL_H
#define PW_PASSES_FUSION_TRIAL_H

#include "passes/Fusion/Grouping.h"

#include <map>

namespace pw::fusion {

/// What trials share.
struct Planning {
  explicit Planning(Sizes &sizes) : sizes(sizes) {}

  Sizes &sizes;
  Plan plan;
  /// A group that computes every element of a map, whether or not it stores
  /// them.
  llvm::DenseMap<mlir::Value, Group *> computedIn;
  std::map<std::vector<const void *>, unsigned> pointNumbers;
};

/// The shape of the loops that compute a root.
Shape getSpace(mlir::Value root, Sizes &sizes);

/// Whether a kernel gains from reducing over `row` and using the result at
/// once.
bool isGoodRow(const Group &group, Axes row, int64_t maxStridedLength);

class Trial {
public:
  /// The root's loops run along `axes` of the group.
  Trial(Planning &planning, Group &group, mlir::Value root, Axes axes);

  /// Why the root cannot join; empty if it can.
  llvm::StringRef getObstacle() const { return obstacle; }
  /// Tensors that must become roots first. The trial is then void.
  llvm::ArrayRef<mlir::Value> getMissing() const {
    return missing.getArrayRef();
  }
  /// Whether the root reuses a load or a result of the group's.
  bool sharesWork() const { return shares; }
  Axes getRowAxes() const { return rowAxes; }

  void commit();

private:
  Step &getStep(unsigned number);
  unsigned addStep(Step step);
  unsigned need(Element element);
  unsigned needStored(Element element);
  void reuse(unsigned number);
  bool shouldLoad(const Element &element);
  bool isTooOftenCopied(mlir::Value tensor);
  void startReduction(mlir::linalg::GenericOp op, const Point &loops);
  void startProduct(const Point &point);
  void weighRecomputing();
  std::pair<mlir::Value, unsigned> getKey(const Element &element);
  bool spansKernel(const Element &element) const;

  Planning &planning;
  Sizes &sizes;
  Group &group;
  llvm::DenseSet<Group *> later;
  Root root;
  Axes rowAxes;

  // What a commit adds to the group.
  std::deque<Step> steps;
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, unsigned> stepOf;
  llvm::DenseMap<mlir::Value, unsigned> copies;
  llvm::SetVector<Group *> sources;

  llvm::SmallVector<unsigned> unexpanded;
  llvm::SetVector<mlir::Value> missing;
  llvm::StringRef obstacle;
  bool shares = false;
};

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_TRIAL_H

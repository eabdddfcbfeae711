// Works out whether a root can be computed in a group, and with which steps.
//
// A kernel visits the points of its axes, and at each it computes one element
// of every root. A *trial* starts from the root's element at such a point and
// asks for the elements that it needs, backwards through the ops:
//
//  - A slice, transpose or broadcast only changes which element is asked for.
//  - An element that the kernel has already is reused. That is what fusion
//  gains.
//  - A pointwise op becomes a step, and asks for its operands in turn.
//  - Anything else is loaded, so another kernel must have stored it before.
//
// A trial ends in one of three ways. It meets an *obstacle*, and the root must
// try another group. Or it finds tensors *missing*: they are to be loaded, but
// no kernel stores them yet, so the caller makes them roots and tries again. Or
// it succeeds. The group is changed only by `commit`, so a trial costs nothing
// but time.
//
// A kernel's *row* is the set of axes of the reductions whose results it
// computes with. One thread finishes a row alone, so there can be only one.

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
  /// Numbers each point, so that an element is a small key.
  std::map<std::vector<const void *>, unsigned> pointNumbers;
};

/// The shape of the loops that compute a root.
Shape getSpace(mlir::Value root, Sizes &sizes);

/// Whether work over these sizes fits the first cache, and gains nothing from a
/// second thread.
bool isSmall(llvm::ArrayRef<Size> sizes);

/// Whether a kernel gains from reducing over `row` and using the result at
/// once. A row that is not contiguous may have `maxStridedLength` elements.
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
  /// The loads and stores of full size that the root adds.
  unsigned countStreams() const;
  Axes getRowAxes() const { return rowAxes; }

  void commit();

private:
  Step &getStep(unsigned number);
  unsigned addStep(Step step);
  unsigned need(const Element &given);
  bool isWorthPacking(const Element &given, const Element &source);
  unsigned needStored(Element element);
  void reuse(unsigned number);
  bool shouldLoad(const Element &element);
  bool isTooOftenCopied(mlir::Value tensor);
  void startReduction(mlir::linalg::GenericOp op, const Point &loops);
  void startProduct(const Point &point);
  void startScatter(kernel::ScatteredOp op, const Point &loops);
  bool commutesWithBase(kernel::ScatteredOp op) const;
  void startScan(kernel::ScannedOp op, const Point &loops);
  void runAlone(llvm::StringRef reason);
  void waitFor(mlir::Value tensor);
  void weighRecomputing();
  std::pair<mlir::Value, unsigned> getKey(const Element &element);
  bool spansKernel(const Element &element) const;

  Planning &planning;
  Sizes &sizes;
  Group &group;
  /// The groups that must run after `group`, which cannot supply it.
  llvm::DenseSet<Group *> later;
  Root root;
  Axes rowAxes;

  // What a commit adds to the group.
  std::deque<Step> steps;
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, unsigned> stepOf;
  llvm::DenseMap<mlir::Value, unsigned> copies;
  llvm::SetVector<Group *> sources;

  /// The steps that have not asked for their operands yet.
  llvm::SmallVector<unsigned> unexpanded;
  llvm::SetVector<mlir::Value> missing;
  llvm::StringRef obstacle;
  bool shares = false, closes = false;
};

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_TRIAL_H

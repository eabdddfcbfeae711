// Works out whether a root can be computed in a group, and with which nodes.
//
// A kernel visits the points of its axes, and at each it computes one element
// of every root. A *trial* starts from the root's element at such a point and
// asks for the elements that it needs, backwards through the ops:
//
//  - A slice, transpose or broadcast only changes which element is asked for.
//  - An element that the kernel has already is reused. That is what fusion
//    gains.
//  - A pointwise op becomes a node, and asks for its operands in turn.
//  - Anything else is loaded, so another kernel must have stored it before.
//
// A trial ends in one of three ways. It meets an *obstacle*, and the root must
// try another group. Or it finds tensors *missing*: they are to be loaded, but
// no kernel stores them yet, so the caller makes them roots and tries again. Or
// it succeeds. The group is changed only by `commit`, so a trial costs nothing
// but time.
//
// A kernel's *row* is the set of axes that one thread must have whole: those of
// a running sum, or of a reduction whose result the kernel goes on to use. A
// kernel can have only one row.

#ifndef PW_PASSES_FUSION_TRIAL_H
#define PW_PASSES_FUSION_TRIAL_H

#include "passes/Fusion/Grouping.h"

#include <map>

namespace pw::fusion {

/// What trials share.
struct Planning {
  Planning(Sizes &sizes, const CostModel &costs) : sizes(sizes), costs(costs) {}

  Sizes &sizes;
  const CostModel &costs;
  Plan plan;
  /// A group that computes every element of a pointwise op, whether or not it
  /// stores them.
  llvm::DenseMap<mlir::Value, Group *> computedIn;
  /// Numbers each point, so that an element is a small key.
  std::map<std::vector<const void *>, unsigned> pointNumbers;
};

/// The shape of the loops that compute a root.
Shape getSpace(mlir::Value root, Sizes &sizes);

/// Whether work over these sizes fits the first cache, and gains nothing from a
/// second thread.
bool isSmall(llvm::ArrayRef<Size> sizes, const CostModel &costs);

/// Whether a kernel gains from reducing over `row` and using the result at
/// once. A row that is not contiguous may have `maxStridedLength` elements.
bool isGoodRow(const Group &group, Axes row, int64_t maxStridedLength,
               const CostModel &costs);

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

  // For FusibleOpInterface::addToKernel.

  const Group &getGroup() const { return group; }
  unsigned getRank() const { return group.getRank(); }
  /// The node that gives an element, by computing it or by loading it.
  unsigned need(const Element &given);
  /// A node that loads the element, which an earlier kernel must then store.
  unsigned needStored(Element element);
  /// Like `need`, for an operand of an op that needs whole axes. If that op
  /// runs alone, on few threads, costly work goes to an earlier kernel.
  unsigned needAlongRow(const Element &given);
  /// Makes the kernel run after the one that produces `tensor`.
  void waitFor(mlir::Value tensor);
  /// Lets the kernel's later roots use the root's element without a load.
  void offerResult();
  /// Makes the axes in `node.over` the kernel's row.
  void requireRow(const Node &node);
  /// A product and a scatter each restrict how their kernel is tiled.
  void requireProductTiles();
  void requireScatterTiles();
  /// Keeps all other roots out of the kernel. That is for one that a single
  /// thread runs in order, since it would hold back whatever joined it.
  void runAlone(llvm::StringRef reason);

  Sizes &sizes;
  const CostModel &costs;

private:
  Node &getNode(unsigned number);
  unsigned addNode(Node node);
  bool isWorthPacking(const Element &given, const Element &source);
  void reuse(unsigned number);
  bool shouldLoad(const Element &element);
  bool isTooOftenCopied(mlir::Value tensor);
  void weighRecomputing();
  std::pair<mlir::Value, unsigned> getKey(const Element &element);
  bool spansKernel(const Element &element) const;

  Planning &planning;
  Group &group;
  /// The groups that must run after `group`, which cannot supply it.
  llvm::DenseSet<Group *> later;
  Root root;
  Axes rowAxes;

  // What a commit adds to the group.
  std::deque<Node> nodes;
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, unsigned> nodeOf;
  llvm::DenseMap<mlir::Value, unsigned> copies;
  llvm::SetVector<Group *> sources;

  /// The nodes that have not asked for their operands yet.
  llvm::SmallVector<unsigned> unexpanded;
  llvm::SetVector<mlir::Value> missing;
  llvm::StringRef obstacle;
  bool shares = false, closes = false, addsProduct = false, addsScatter = false;
};

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_TRIAL_H

// Decides which ops to compute piece by piece; Pieces.h explains the words.
//
// Going from tensors to pieces is free, but going back is a concat, which ends
// a kernel. So the choice is made for a whole *web*: the ops that can be
// unrolled and hand values to each other.

#include "passes/Target/CostModel.h"
#include "passes/Transforms/Passes.h"
#include "passes/Transforms/Pieces.h"

#include "dialects/pw/Expansions.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;
using namespace pw::unroll;

namespace pw {

#define GEN_PASS_DEF_UNROLLSMALLTENSORSPASS
#include "passes/Transforms/Passes.h.inc"

namespace {

/// A tensor that is larger than a 16×16 matrix is part of no web, on any
/// target.
constexpr int64_t maxPieces = 256;

/// The cycles that it takes to start a kernel inside a loop.
constexpr int64_t kernelCost = 10;
/// A core runs this many scalar ops for one of whole vectors.
constexpr int64_t scalarsPerVector = 2;

struct Member {
  Operation *op;
  Unrolling unrolling;
};

bool isSmall(Value value) {
  return !isa<TensorType>(value.getType()) ||
         (isPwTensor(value.getType()) && countPieces(value) <= maxPieces);
}

bool hasOuterAxes(Value value) {
  return isPwTensor(value.getType()) && !getOuterShape(value).empty();
}

/// Whether single rows are picked from the tensor, or written to it. Splitting
/// such a table into columns would cost all its rows.
bool isTableOfRows(Value value) {
  auto picksRow = [&](Operation *op) {
    auto indexing = dyn_cast_or_null<IndexingOpInterface>(op);
    return indexing && !IndexedAxes(indexing).own && !indexing.getBatch() &&
           IndexedAxes(indexing).axis < getOuterRank(op->getOperand(0)) &&
           (op->getOperand(0) == value ||
            (op->getResult(0) == value && !isa<GatherOp>(op)));
  };
  return picksRow(value.getDefiningOp()) ||
         llvm::any_of(value.getUsers(), picksRow);
}

/// Whether the op is a product of two long sides, with enough terms for a GPU's
/// tensor cores.
bool suitsTensorCores(Operation *op, const CostModel &costs) {
  constexpr int64_t minTerms = 16;
  auto product = dyn_cast<ContractOp>(op);
  auto isLong = [](Value operand) {
    return countPieces(operand) >= minTerms && getOuterRank(operand) > 0;
  };
  return product && costs.target.computeCapability &&
         !product.getType().getElementType().isF64() &&
         product.getType().getElementType().isFloat() &&
         !getInnerRank(product) &&
         getOuterRank(product) > std::max(getOuterRank(op->getOperand(0)),
                                          getOuterRank(op->getOperand(1))) &&
         llvm::all_of(op->getOperands(), isLong);
}

std::vector<Member> findMembers(func::FuncOp function) {
  std::vector<Member> members;
  for (Operation &op : function.front())
    if (op.getNumResults() == 1 && isSmall(op.getResult(0)) &&
        llvm::all_of(op.getOperands(), isSmall))
      if (std::optional<Unrolling> unrolling = findUnrolling(&op))
        members.push_back({&op, std::move(*unrolling)});
  return members;
}

/// What a step of a loop gains if the op, which has no outer axes, runs on
/// scalars and not a row at a time.
int64_t weighInLoop(const Member &member, const CostModel &costs) {
  Operation *op = member.op;
  int64_t scalars =
              countPieces(op->getResult(0)) * member.unrolling.opsPerPiece,
          rows = 1;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (isPwTensor(value.getType()) && getInnerRank(value))
      rows = std::max(rows, countPieces(value) / getInnerShape(value).back());
  if (op->hasTrait<Broadcasts>())
    return (scalarsPerVector * rows - scalars) * getElementCost(op);
  bool isProduct = isa<ContractOp>(op) && getInnerRank(op->getResult(0)) > 1;
  if (isProduct || op->hasTrait<Costly>() || member.unrolling.isAwkward)
    return scalarsPerVector *
               (isProduct ? costs.getProductCallCycles() : kernelCost + rows) -
           scalars;
  return -scalars;
}

/// Whether the tensor has an element for each row of a large one in its loop. A
/// GPU gives such rows to separate blocks, which scalars would prevent.
bool followsLanes(Value value, const CostModel &costs) {
  auto type = cast<ShapedType>(value.getType());
  return costs.hasManyThreads(Level::block) && type.getRank() &&
         type.getDimSize(0) > 1 && !hasOuterAxes(value) &&
         llvm::any_of(
             value.getParentBlock()->getArgumentTypes(), [&](Type other) {
               auto rows = dyn_cast<RankedTensorType>(other);
               return rows && rows.hasStaticShape() && rows.getRank() &&
                      rows.getDimSize(0) == type.getDimSize(0) &&
                      rows.getNumElements() > costs.target.unrolledValues;
             });
}

/// Keeps the members of the webs that gain, and do not grow too much.
void chooseWebs(std::vector<Member> &members, int64_t maxGrowth,
                const CostModel &costs, bool isBody) {
  DenseMap<Operation *, unsigned> numbers;
  llvm::IntEqClasses webs(members.size());
  for (auto [number, member] : llvm::enumerate(members)) {
    numbers[member.op] = number;
    for (OpOperand &use : member.op->getOpOperands())
      // A scalar serves any kernel as it is.
      if (auto source = numbers.find(use.get().getDefiningOp());
          source != numbers.end() && !usesOnlyShape(use) &&
          cast<ShapedType>(use.get().getType()).getRank())
        webs.join(number, source->second);
  }
  webs.compress();
  SmallVector<int64_t> growth(webs.getNumClasses()), saved(growth);
  BitVector gains(webs.getNumClasses()), isWide(gains), isLarge(gains);
  for (auto [number, member] : llvm::enumerate(members)) {
    growth[webs[number]] +=
        countPieces(member.op->getResult(0)) * member.unrolling.opsPerPiece - 1;
    if (countPieces(member.op->getResult(0)) > costs.target.unrolledValues ||
        suitsTensorCores(member.op, costs) ||
        (isBody && (isTableOfRows(member.op->getResult(0)) ||
                    followsLanes(member.op->getResult(0), costs) ||
                    llvm::any_of(member.op->getOperands(), isTableOfRows))))
      isLarge.set(webs[number]);
    if (llvm::none_of(member.op->getOperands(), hasOuterAxes)) {
      saved[webs[number]] += weighInLoop(member, costs);
      continue;
    }
    isWide.set(webs[number]);
    if (member.unrolling.isAwkward)
      gains.set(webs[number]);
  }
  for (auto [web, cycles] : llvm::enumerate(saved))
    if (isBody && !isWide[web] && cycles > 0)
      gains.set(web);
  llvm::erase_if(members, [&](const Member &member) {
    unsigned web = webs[numbers[member.op]];
    return !gains[web] || isLarge[web] || growth[web] > maxGrowth;
  });
}

void unrollAll(ArrayRef<Member> members, MLIRContext *context) {
  DenseSet<Operation *> unrolled;
  for (const Member &member : members)
    unrolled.insert(member.op);
  auto needsElements = [&](OpOperand &use) {
    return !unrolled.contains(use.getOwner()) && !usesOnlyShape(use);
  };
  Pieces pieces(context);
  for (const Member &member : members) {
    Value result = member.op->getResult(0);
    auto outside = llvm::map_to_vector(
        llvm::make_filter_range(result.getUses(), needsElements),
        [](OpOperand &use) { return &use; });
    pieces.moveAfter(member.op);
    SmallVector<Value> built;
    for (const Index &index : listIndices(getInnerShape(result)))
      built.push_back(member.unrolling.build(pieces, index));
    pieces.define(result, built);
    if (outside.empty())
      continue;
    Value joined = pieces.join(result);
    for (OpOperand *use : outside)
      use->set(joined);
  }
}

struct UnrollSmallTensors
    : impl::UnrollSmallTensorsPassBase<UnrollSmallTensors> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.getBody().hasOneBlock())
      return markAllAnalysesPreserved();
    std::vector<Member> members = findMembers(function);
    // Once calls are inlined, only bodies are private.
    chooseWebs(members, maxGrowth, CostModel(function), function.isPrivate());
    if (members.empty())
      return markAllAnalysesPreserved();
    unrollAll(members, &getContext());
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(function.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
    IRRewriter rewriter(&getContext());
    eliminateCommonSubExpressions(rewriter, getAnalysis<DominanceInfo>(),
                                  function);
  }
};

} // namespace
} // namespace pw

#include "passes/GPU/Loops/BlockLayout.h"

#include "dialects/kernel/Launches.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/GPU/Kernels.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// The widest load or store of PTX.
constexpr int64_t vectorBytes = 16;
/// Larger kernels and strides could overflow the arithmetic here.
constexpr int64_t maxVolume = INT32_MAX;
/// The most points of a kernel that a thread has in registers at once.
constexpr int64_t maxCopies = 1024;

constexpr std::pair<StringLiteral, int64_t AxisLayout::*> counts[] = {
    {"iterations", &AxisLayout::iterations},
    {"vectors", &AxisLayout::vectors},
    {"threads", &AxisLayout::threads},
    {"lanes", &AxisLayout::lanes},
    {"stride", &AxisLayout::stride}};

/// `factor` times a number in [0, count), or times any number if that is 0.
struct Summand {
  int64_t factor, count;
};

/// The most that the sum can be modulo `period`, if the summands never carry;
/// else at least `period`.
int64_t findLargestRemainder(int64_t constant, ArrayRef<Summand> summands,
                             int64_t period) {
  int64_t spread = 0;
  for (auto [factor, count] : summands) {
    if (factor % period == 0)
      continue;
    if (!count || std::abs(factor) > maxVolume)
      return period;
    constant += std::min<int64_t>(factor, 0) * (count - 1);
    spread += std::abs(factor) % period * (count - 1);
    if (spread >= period)
      return period;
  }
  return llvm::mod(constant, period) + spread;
}

} // namespace

BlockAccess::BlockAccess(AccessOpInterface access)
    : op(access), buffer(getBuffer(access)),
      offset(access.getPosition().offset), axes(getAxes(access.getPosition())) {
  for (Size stride : access.getPosition().strides) {
    int64_t known = getConstantIntValue(stride).value_or(INT64_MAX);
    strides.push_back(known >= -maxVolume && known <= maxVolume
                          ? known
                          : ShapedType::kDynamic);
  }
}

arith::MulFOp findFusibleProduct(ReduceOp reduce) {
  auto product = reduce.getValue().getDefiningOp<arith::MulFOp>();
  return product && product->hasOneUse() &&
                 product->getBlock() == reduce->getBlock() &&
                 reduce.getCombiner() == Combiner::add &&
                 bitEnumContainsAll(product.getFastmath(),
                                    arith::FastMathFlags::contract)
             ? product
             : nullptr;
}

//===----------------------------------------------------------------------===//
// Dataflow
//===----------------------------------------------------------------------===//

Dataflow::Dataflow(FusedOp fused) : variation(fused) {
  for (Operation &op : *fused.getBody()) {
    Rule rule{getSpan(&op), 0, 0, isa<StoreOp, ScatterOp>(op)};
    for (Value operand : op.getOperands()) {
      Operation *source = operand.getDefiningOp();
      rule.awaited |= getAwaited(source);
      if (auto reduce = dyn_cast_or_null<ReduceOp>(source))
        rule.awaited |= toAxes(reduce.getOver());
    }
    if (auto reduce = dyn_cast<ReduceOp>(op))
      reduced |= rule.over = toAxes(reduce.getOver());
    awaited[&op] = rule.awaited;
    if (!llvm::is_contained(rules, rule))
      rules.push_back(rule);
  }
}

bool Dataflow::isSupported(FusedOp fused) {
  int64_t volume = getVolume(fused.getSizes()).value_or(0);
  return volume && volume <= maxVolume && isUnscheduled(fused) &&
         llvm::all_of(*fused.getBody(), [](Operation &op) {
           if (auto scatter = dyn_cast<ScatterOp>(op))
             return !dependsOnOrder(scatter);
           if (auto store = dyn_cast<StoreOp>(op))
             return !store.getPartial();
           return isa<LoadOp, IndexOp, GatherOp, ReduceOp>(op) ||
                  op.hasTrait<OpTrait::ConstantLike>() ||
                  (op.hasTrait<OpTrait::Elementwise>() && !isa<GuardOp>(op));
         });
}

Axes Dataflow::getSpan(Operation *op) const {
  auto reduce = dyn_cast<ReduceOp>(op);
  return variation.of(op) | (reduce ? toAxes(reduce.getOver()) : 0);
}

std::optional<LoopNest> Dataflow::nest(Axes looped) const {
  LoopNest loops{looped & ~reduced, looped & reduced};
  auto isAllOrNone = [&](Axes axes) {
    return llvm::is_contained({Axes(0), loops.inner}, axes & loops.inner);
  };
  for (const Rule &rule : rules)
    if (((rule.span & loops.inner) && (rule.awaited & loops.inner)) ||
        !isAllOrNone(rule.over) ||
        (rule.writes &&
         (!isAllOrNone(rule.span) || (loops.outer & ~rule.span))))
      return std::nullopt;
  return loops;
}

//===----------------------------------------------------------------------===//
// BlockLayout
//===----------------------------------------------------------------------===//

BlockLayout::BlockLayout(FusedOp fused) {
  for (int64_t extent : fused.getStaticSizes())
    axes.push_back({.extent = extent, .vectors = extent});
}

bool BlockLayout::isStated(FusedOp fused) {
  return fused->hasAttr(blockLayoutAttrName);
}

FailureOr<BlockLayout> BlockLayout::read(FusedOp fused, int64_t threads) {
  auto refuse = [&](const Twine &reason) -> LogicalResult {
    return fused.emitOpError("has a block layout that ") << reason;
  };
  BlockLayout layout(fused);
  auto stated = fused->getAttrOfType<ArrayAttr>(blockLayoutAttrName);
  if (!Dataflow::isSupported(fused))
    return refuse("cannot describe its ops or sizes");
  if (!stated || stated.size() != layout.axes.size())
    return refuse("needs an entry for each axis");
  int64_t taken = 0, copies = 1;
  for (auto [axis, entry] : llvm::zip(layout.axes, stated)) {
    auto given = dyn_cast<DictionaryAttr>(entry);
    for (auto [name, field] : counts) {
      Attribute count = given ? given.get(name) : entry;
      axis.*field = count ? getConstantIntValue(count).value_or(0) : 1;
      if (axis.*field < 1 || axis.*field > maxVolume)
        return refuse("needs counts above 0");
    }
    if (!llvm::isPowerOf2_64(axis.threads * axis.stride) ||
        axis.threads * axis.stride > threads || (taken & axis.getThreadBits()))
      return refuse("needs bits of the thread's number for each axis alone");
    taken |= axis.getThreadBits();
    if (axis.countCopies() > maxCopies / copies)
      return refuse("needs too many registers");
    copies *= axis.countCopies();
    int64_t atOnce = axis.threads * axis.countCopies();
    if (axis.iterations != llvm::divideCeilSigned(axis.extent, atOnce) ||
        (axis.lanes > 1 && axis.extent % (axis.threads * axis.lanes)))
      return refuse("does not fit an axis of " + Twine(axis.extent));
  }
  if (!Dataflow(fused).nest(layout.getLooped()))
    return refuse("loops along axes that its reductions do not allow");
  return layout;
}

void BlockLayout::writeTo(FusedOp fused) const {
  Builder builder(fused);
  SmallVector<Attribute> entries;
  for (const AxisLayout &axis : axes) {
    NamedAttrList entry;
    for (auto [name, field] : counts)
      if (axis.*field != 1)
        entry.append(name, builder.getI64IntegerAttr(axis.*field));
    entries.push_back(builder.getDictionaryAttr(entry));
  }
  fused->setAttr(blockLayoutAttrName, builder.getArrayAttr(entries));
}

Axes BlockLayout::getLooped() const {
  Axes looped = 0;
  for (auto [number, axis] : llvm::enumerate(axes))
    looped |= Axes(axis.iterations > 1) << number;
  return looped;
}

Axes BlockLayout::getPadded() const {
  Axes padded = 0;
  for (auto [number, axis] : llvm::enumerate(axes))
    padded |= Axes(axis.isPadded()) << number;
  return padded;
}

int64_t BlockLayout::countCopies(Axes which) const {
  int64_t count = 1;
  for (; which; which &= which - 1)
    count *= axes[llvm::countr_zero(which)].countCopies();
  return count;
}

int64_t BlockLayout::countIterations(Axes which) const {
  int64_t count = 1;
  for (; which; which &= which - 1)
    count *= axes[llvm::countr_zero(which)].iterations;
  return count;
}

int64_t BlockLayout::getThreadBits(Axes which) const {
  int64_t bits = 0;
  for (; which; which &= which - 1)
    bits |= axes[llvm::countr_zero(which)].getThreadBits();
  return bits;
}

std::optional<Owners> BlockLayout::findOwners(const BlockAccess &access) const {
  if (llvm::any_of(access.strides, [](int64_t stride) { return stride < 0; }))
    return std::nullopt;
  Owners owners;
  for (auto [number, axis] : llvm::enumerate(axes)) {
    int64_t stride = access.strides[number];
    if (!stride || axis.threads == 1)
      continue;
    SmallVector<Summand, 8> others{{stride, axis.lanes}};
    for (Offset::Term term : access.offset.terms)
      others.push_back({term.factor, term.count});
    for (auto [other, layout] : llvm::enumerate(axes))
      if (other != number && access.strides[other])
        others.push_back({access.strides[other], layout.extent});
    // Nothing else may reach into the digit.
    bool isEven = axis.extent % (axis.threads * axis.lanes) == 0;
    int64_t spacing = stride * axis.lanes,
            period = isEven ? spacing * axis.threads : stride * axis.extent;
    auto isClear = [&](ArrayRef<Summand> summands, int64_t constant) {
      return findLargestRemainder(constant, summands, period) < spacing;
    };
    int64_t row = isClear(others, access.offset.constant) ? period : 0;
    // Rows with padding start anew at the stride of a larger axis.
    for (auto [length, count] : others) {
      if (row || length < stride * axis.extent || length > maxVolume)
        continue;
      auto within = llvm::filter_to_vector(
          others, [&](Summand other) { return other.factor % length != 0; });
      if (findLargestRemainder(access.offset.constant, within, length) +
                  stride * (axis.extent - axis.lanes) <
              length &&
          isClear(within, llvm::mod(access.offset.constant, length)))
        row = length;
    }
    if (!row)
      return std::nullopt;
    owners.push_back({row, period, spacing, axis.threads, axis.stride,
                      isEven ? 0 : axis.extent});
  }
  std::ranges::sort(owners, {}, &OwnerDigit::stride);
  return owners;
}

bool BlockLayout::isExclusive(const BlockAccess &access,
                              int64_t threads) const {
  // Of the threads that have a value, only the first stores it.
  return isa<StoreOp>(access.op) ||
         (getThreadBits(access.axes) == threads - 1 &&
          !(getPadded() & access.axes));
}

std::pair<int64_t, int64_t>
BlockLayout::findVector(const BlockAccess &access) const {
  // The caller's buffers may start at any element.
  int64_t number = llvm::find(access.strides, 1) - access.strides.begin();
  if (number == std::ssize(axes) || axes[number].isPadded() ||
      !access.buffer.getDefiningOp<memref::AllocOp>())
    return {0, 1};
  const AxisLayout &axis = axes[number];
  int64_t width = std::gcd(vectorBytes / getByteWidth(access.buffer.getType()),
                           axis.threads == 1 ? axis.countCopies() : axis.lanes);
  for (auto [other, stride] : llvm::enumerate(access.strides))
    if (std::cmp_not_equal(other, number))
      width = ShapedType::isDynamic(stride) ? 1 : std::gcd(width, stride);
  while (!access.offset.isMultipleOf(width))
    width /= 2;
  return {number, width};
}

} // namespace pw::gpu

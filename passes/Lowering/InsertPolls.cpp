// The runtime can stop a call between two chunks. But some chunks cannot be
// small: one of a scatter whose last write must win has all of its points.

#include "passes/Lowering/Passes.h"
#include "passes/Lowering/RuntimeCalls.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_INSERTPOLLSPASS
#include "passes/Lowering/Passes.h.inc"

namespace {

/// Counts are floats, so that they need no care for overflow.
constexpr double unbounded = INFINITY;
/// A few milliseconds.
constexpr double opsPerStrip = 1 << 24;
/// For a loop whose body has no bound, such as one over rows of any length.
constexpr int64_t guessedStrip = 64;

class PollInserter {
public:
  explicit PollInserter(SymbolTable &symbols) : symbols(symbols) {}

  /// An inner loop without a bound is left alone. Most are short, and run so
  /// often that strips would slow them down.
  void visit(Block &block, bool isOutermost) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      auto loop = dyn_cast<scf::ForOp>(op);
      double trips = loop ? countTrips(loop) : 0, ops = countInside(op);
      if (ops > opsPerStrip)
        for (Region &region : op->getRegions())
          for (Block &inner : region)
            visit(inner, isOutermost && (isa<scf::IfOp>(op) || trips == 1));
      if (!loop || (!isOutermost && trips * ops == unbounded))
        continue;
      int64_t strip = ops == unbounded
                          ? guessedStrip
                          : static_cast<int64_t>(std::ceil(opsPerStrip / ops));
      if (trips > static_cast<double>(strip))
        cutIntoStrips(loop, strip);
    }
  }

private:
  /// An upper bound of a size or a position. These are never negative.
  double getBound(Value size) {
    if (std::optional<int64_t> known = getConstantIntValue(size))
      return static_cast<double>(std::max<int64_t>(*known, 1));
    if (auto found = bounds.find(size); found != bounds.end())
      return found->second;
    Operation *op = size.getDefiningOp();
    auto get = [&](unsigned operand) {
      return getBound(op->getOperand(operand));
    };
    double bound = unbounded;
    if (isa_and_nonnull<arith::MinSIOp>(op))
      bound = std::min(get(0), get(1));
    else if (isa_and_nonnull<arith::MaxSIOp>(op))
      bound = std::max(get(0), get(1));
    else if (isa_and_nonnull<arith::AddIOp>(op))
      bound = get(0) + get(1);
    else if (isa_and_nonnull<arith::MulIOp>(op))
      bound = get(0) * get(1);
    else if (isa_and_nonnull<arith::SubIOp>(op))
      bound = get(0);
    else if (isa_and_nonnull<arith::DivUIOp>(op))
      bound =
          get(0) / static_cast<double>(std::max<int64_t>(
                       getConstantIntValue(op->getOperand(1)).value_or(1), 1));
    return bounds[size] = bound;
  }

  double countTrips(scf::ForOp loop) {
    // A loop that starts where another ended takes the few points left over.
    Value begin = loop.getLowerBound();
    std::optional<int64_t> first = getConstantIntValue(begin);
    if (!first && llvm::any_of(begin.getUsers(), [&](Operation *user) {
          auto other = dyn_cast<scf::ForOp>(user);
          return other && other.getUpperBound() == begin;
        }))
      return 1;
    double length =
        getBound(loop.getUpperBound()) - static_cast<double>(first.value_or(0));
    return std::max(
        std::ceil(length /
                  static_cast<double>(
                      getConstantIntValue(loop.getStep()).value_or(1))),
        1.0);
  }

  /// An upper bound of the ops in one run of the regions. An scf.while counts
  /// as one step, since it polls already.
  double countInside(Operation *around) {
    double count = 0;
    for (Region &region : around->getRegions())
      for (Operation &op : region.getOps()) {
        auto loop = dyn_cast<scf::ForOp>(op);
        count += 1 + (loop ? countTrips(loop) : 1) * countInside(&op);
      }
    return count;
  }

  void cutIntoStrips(scf::ForOp loop, int64_t trips) {
    ImplicitLocOpBuilder builder(loop.getLoc(), loop);
    Value upper = loop.getUpperBound();
    Value length = builder.createOrFold<arith::MulIOp>(
        loop.getStep(),
        arith::ConstantOp::create(
            builder, builder.getIntegerAttr(upper.getType(), trips)));
    auto strips =
        scf::ForOp::create(builder, loop.getLowerBound(), upper, length,
                           loop.getInitArgs(), [](auto &&...) {});
    loop->replaceAllUsesWith(strips);
    builder.setInsertionPointToEnd(strips.getBody());
    Value end =
        arith::AddIOp::create(builder, strips.getInductionVar(), length);
    loop.setLowerBound(strips.getInductionVar());
    loop.setUpperBound(arith::MinSIOp::create(builder, end, upper));
    loop.getInitArgsMutable().assign(strips.getRegionIterArgs());
    loop->moveBefore(strips.getBody(), strips.getBody()->end());
    auto goesOn = scf::IfOp::create(
        builder,
        arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, end, upper),
        false);
    scf::YieldOp::create(builder, loop.getResults());
    builder.setInsertionPointToStart(goesOn.thenBlock());
    kernel::callRuntime(builder, loop.getLoc(), symbols, "pwrt_poll", {});
  }

  SymbolTable &symbols;
  DenseMap<Value, double> bounds;
};

struct InsertPolls : impl::InsertPollsPassBase<InsertPolls> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    PollInserter inserter(symbols);
    getOperation().walk<WalkOrder::PreOrder>([&](kernel::ParallelOp kernel) {
      inserter.visit(*kernel.getBody(), true);
      return WalkResult::skip();
    });
  }
};

} // namespace
} // namespace pw

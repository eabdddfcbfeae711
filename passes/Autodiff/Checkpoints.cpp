// Gives loops the form in which reverse mode can pass through them, within the
// budget for its tape.
//
// A scan of n steps becomes a scan over segments of about √n steps, and one
// more over the rest. The outer one's tape is then a carry for each segment,
// and its backward runs each segment's forward again.

#include "passes/Autodiff/Control.h"
#include "passes/Autodiff/Kept.h"
#include "passes/Transforms/Calls.h"

using namespace mlir;

namespace pw {
namespace {

/// The loop runs once to count its steps, and that run checks its bound.
LoopOpInterface convertToScan(WhileOp op, SymbolTable &symbols) {
  OpBuilder builder(op);
  auto constants = llvm::map_to_vector(
      op->getOperands().drop_back(), [&](Value operand) -> Value {
        return Expr(builder, op.getLoc(), operand).apply<StopGradientOp>();
      });
  OpenLoop counting(builder, op, symbols, constants);
  OpenLoop::Carry taken =
      counting.addCarry(counting.before(op.getSteps())
                            .construct<ZerosOp>({}, builder.getI64Type()));
  counting.set(taken.slot, counting.inside(taken.current) + 1);
  counting.prune([&](unsigned slot) { return slot == taken.slot; });
  Value count = counting.close(symbols)[taken.slot];

  OpenLoop loop(builder, op, symbols);
  loop.isWhile = false;
  loop.count = count;
  SmallVector<Value> results = loop.close(symbols);
  replaceResults(builder, op, results);
  op.erase();
  for (Value result : results)
    if (auto scan = result.getDefiningOp<PartialScanOp>();
        scan && scan.getCount() == count)
      return scan;
  return nullptr;
}

class Segmenter {
public:
  Segmenter(LoopOpInterface op, SymbolTable &symbols)
      : op(op), symbols(symbols), builder(op),
        at(builder, op.getLoc(), op.getCarries().front()) {}

  /// Returns whether the loop was cut.
  bool run() {
    steps = op.getSteps() ? getAsOpFoldResult(op.getSteps())
                          : at.with(op.getInputs().front()).size(0);
    Size length = findRoot(steps);
    Size count = chooseIfAtMost(
        steps, at.combine<arith::DivUIOp>(at.index(tapeBudget), countBytes()),
        at.index(0), at.combine<arith::DivUIOp>(steps, length));
    if (knownSize(count) == 0)
      return false;
    Size covered = at.combine<arith::MulIOp>(count, length),
         rest = at.combine<arith::SubIOp>(steps, covered);

    Size first = op.getReverse() ? rest : at.index(0),
         second = op.getReverse() ? at.index(0) : covered;
    SmallVector<Value> early = runSegments(
        count, length, sliceInputs(first, covered), countFrom(first));
    size_t carried = op.getCarries().size();
    SmallVector<Value> late =
        runSteps(builder, rest, ArrayRef(early).take_front(carried),
                 sliceInputs(second, rest), countFrom(second));
    for (size_t slot = carried; slot < late.size(); ++slot) {
      Expr segments = at.with(early[slot]);
      Shape shape = segments.shape();
      shape[1] = at.combine<arith::MulIOp>(shape[0], shape[1]);
      SmallVector<Value> parts{segments.reshape(Shape(llvm::drop_begin(shape))),
                               late[slot]};
      if (op.getReverse())
        std::swap(parts[0], parts[1]);
      late[slot] = at.concat(parts, 0);
      if (isOnlySummed(op->getResult(slot)))
        op->getResult(slot).replaceAllUsesWith(std::exchange(late[slot], {}));
    }
    replaceResults(builder, op, late);
    op->erase();
    return true;
  }

private:
  Size chooseIfAtMost(Size a, Size b, Size yes, Size no) {
    Value holds = builder.createOrFold<arith::CmpIOp>(
        op.getLoc(), arith::CmpIPredicate::sle, at.indexValue(a),
        at.indexValue(b));
    return getAsOpFoldResult(builder.createOrFold<arith::SelectOp>(
        op.getLoc(), holds, at.indexValue(yes), at.indexValue(no)));
  }

  Expr asScalar(Size size) const {
    return at.construct<FromSizeOp>({}, at.getBuilder().getI64Type(),
                                    at.indexValue(size));
  }

  /// How many steps of a partial scan run from a position on; null for a scan.
  Expr countFrom(Size position) {
    return op.getCount() ? at.with(op.getCount()) - asScalar(position) : Expr();
  }

  /// The greatest power of two whose square is at most `size`, or 1.
  Size findRoot(Size size) {
    Size root = at.index(1);
    for (int shift : {16, 8, 4, 2, 1}) {
      Size tried = at.combine<arith::MulIOp>(root, at.index(1 << shift));
      root = chooseIfAtMost(at.combine<arith::MulIOp>(tried, tried), size,
                            tried, root);
    }
    return root;
  }

  /// What a step keeps of the carries; at least 1.
  Size countBytes() {
    Size total = at.index(0);
    for (auto [carry, current] :
         llvm::zip(op.getCarries(),
                   lookUpBody(op.getCalleeAttr(), symbols).getArguments())) {
      Expr x = at.with(carry);
      Size bytes =
          at.index(llvm::divideCeil(x.getType().getElementTypeBitWidth(), 8));
      for (Size size : x.shape())
        bytes = at.combine<arith::MulIOp>(bytes, size);
      if (std::optional<int64_t> picked = estimatePickedBytes(current, symbols))
        bytes = at.combine<arith::MinSIOp>(bytes, at.index(*picked));
      total = at.combine<arith::AddIOp>(total, bytes);
    }
    return at.combine<arith::MaxSIOp>(total, at.index(1));
  }

  SmallVector<Value> sliceInputs(Size start, Size length) {
    return llvm::map_to_vector(op.getInputs(), [&](Value input) -> Value {
      Expr whole = at.with(input);
      if (whole.getType().isDynamicDim(0) || !knownSize(steps))
        whole = whole.build(CheckSizeOp::getOperationName(),
                            {whole, at.indexValue(steps)},
                            {{"axis", builder.getI64IntegerAttr(0)}});
      return whole.slice(0, start, length);
    });
  }

  /// An output that is only summed over the steps is never stored whole.
  SmallVector<Value> runSteps(OpBuilder &outside, Size count,
                              ValueRange carries, ValueRange inputs,
                              Value live) {
    SmallVector<Value> operands(carries);
    llvm::append_range(operands, inputs);
    llvm::append_range(operands, op.getShared());
    OpenLoop loop(outside, op, symbols, operands);
    loop.steps = at.indexValue(count);
    loop.count = live;
    loop.keepsWholeTape = true;
    SmallVector<Value> results = loop.close(symbols);
    for (size_t slot = carries.size(); slot < results.size(); ++slot)
      if (isOnlySummed(op->getResult(slot)))
        results[slot] =
            Expr(outside, op.getLoc(), results[slot]).sum({0}, true);
    return results;
  }

  SmallVector<Value> runSegments(Size count, Size length, ValueRange inputs,
                                 Expr live) {
    OpenLoop outer(builder, op.getLoc(), at.indexValue(count));
    if (live) {
      Expr each = asScalar(length);
      outer.count = (live + each - 1) / each;
      Expr numbers =
          at.construct<IotaOp>({count}, builder.getI64Type(), {},
                               {{"axis", builder.getI64IntegerAttr(0)}});
      live = outer.inside(live) - outer.addInput(numbers) * each;
    }
    outer.isReversed = op.getReverse();
    outer.keepsWholeTape = true;
    SmallVector<Value> carries, segments;
    for (Value first : op.getCarries())
      carries.push_back(outer.addCarry(first).current);
    for (Value input : inputs) {
      Shape shape = at.with(input).shape();
      shape.front() = length;
      shape.insert(shape.begin(), count);
      segments.push_back(outer.addInput(at.with(input).reshape(shape)));
    }
    for (auto [slot, result] : llvm::enumerate(
             runSteps(outer.builder, length, carries, segments, live))) {
      if (slot < carries.size())
        outer.set(slot, result);
      else
        outer.addOutput(result);
    }
    return outer.close(symbols);
  }

  LoopOpInterface op;
  SymbolTable &symbols;
  OpBuilder builder;
  Expr at;
  Size steps;
};

/// Segments are one more axis, and their tape is another.
bool canBeCut(LoopOpInterface op) {
  auto hasRoom = [](Type type) {
    return !isa<TensorType>(type) ||
           cast<TensorType>(type).getRank() + 2 <= maxRank;
  };
  return !op.getWholeTape() && !op.getCarries().empty() &&
         llvm::all_of(op.getCarries().getTypes(), hasRoom) &&
         llvm::all_of(op.getInputs().getTypes(), hasRoom) &&
         llvm::all_of(op->getResultTypes(), hasRoom);
}

} // namespace

bool prepareLoops(Block &block, const DenseSet<Value> &active,
                  SymbolTable &symbols) {
  auto loops = llvm::filter_to_vector(
      block.getOps<LoopOpInterface>(), [&](LoopOpInterface loop) {
        return llvm::any_of(loop->getResults(), [&](Value result) {
          return active.contains(result);
        });
      });
  bool hasChanged = false;
  for (LoopOpInterface scan : loops) {
    if (auto open = dyn_cast<WhileOp>(*scan)) {
      if (!open.getSteps())
        continue;
      scan = convertToScan(open, symbols);
      hasChanged = true;
    }
    if (scan && canBeCut(scan))
      hasChanged |= Segmenter(scan, symbols).run();
  }
  return hasChanged;
}

} // namespace pw

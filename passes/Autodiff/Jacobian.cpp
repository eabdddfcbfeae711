// A Jacobian is a batch of vjps or jvps, one for each element of a result or an
// argument.
//
// The seeds are the rows of an identity matrix, and their zeros stay symbolic:
// each seed is all ones under a mask of one element, and only the mask is
// mapped. So a chain of pointwise slopes is computed once for all rows, a zero
// never meets an infinite slope, and the seeds of other tensors do not exist at
// all.

#include "passes/Autodiff/Deriver.h"
#include "passes/Transforms/Calls.h"

using namespace mlir;

namespace pw {
namespace {

Size countElements(Expr x) {
  Size count = x.index(1);
  for (Size size : x.shape())
    count = x.combine<arith::MulIOp>(count, size);
  return count;
}

Shape join(Shape first, const Shape &second) {
  first.append(second);
  return first;
}

/// For each of the `count` elements of `x`, a mask that has only that one.
Expr getOneHotMasks(Expr x, Size count) {
  auto iota = [&](const Shape &shape) {
    return x.construct<IotaOp>(shape, x.getBuilder().getI64Type(), {},
                               {{"axis", x.getBuilder().getI64IntegerAttr(0)}});
  };
  Expr rows = iota({count, x.index(1)});
  return rows.apply<EqOp>(iota({count})).reshape(join({count}, x.shape()));
}

class JacobianWriter {
public:
  JacobianWriter(func::FuncOp function, ArrayRef<int64_t> wrt, Deriver &deriver,
                 bool isForward)
      : function(function), primal(function.clone()), wrt(wrt),
        deriver(deriver), isForward(isForward),
        builder(function.front().getTerminator()),
        results(getFloats(function.front().getTerminator()->getOperands())) {
    for (int64_t position : wrt)
      arguments.push_back(function.getArgument(position));
  }

  LogicalResult run() {
    SmallVector<Value> all(function.front().getTerminator()->getOperands());
    size_t first = all.size();
    all.resize(first + results.size() * arguments.size());
    for (auto [seeded, value] :
         llvm::enumerate(isForward ? arguments : results)) {
      FailureOr<SmallVector<Value>> blocks = sweepFrom(seeded, at(value));
      if (failed(blocks))
        return failure();
      for (auto [other, block] : llvm::enumerate(*blocks)) {
        size_t result = isForward ? other : seeded;
        size_t argument = isForward ? seeded : other;
        all[first + result * arguments.size() + argument] = block;
      }
    }
    setResults(function, all);
    return success();
  }

private:
  Expr at(Value value) { return {builder, function.getLoc(), value}; }

  /// The derivatives for one seed, on the argument or result of that number.
  /// With `takesMask`, a last argument says where the seed is 1.
  Draft writeOneSweep(size_t seeded, bool takesMask) {
    Draft sweep = primal->clone();
    Operation *terminator = sweep->front().getTerminator();
    if (!isForward)
      setResults(*sweep, getFloats(terminator->getOperands())[seeded]);
    size_t primals = terminator->getNumOperands();
    auto makeSeed = [&](Expr x) {
      Masked seed{x.construct<OnesOp>(x.shape(), x.getElementType())};
      if (takesMask) {
        (void)sweep->insertArgument(sweep->getNumArguments(),
                                    x.getType().clone(builder.getI1Type()),
                                    nullptr, x.getLoc());
        seed.mask = x.with(sweep->getArguments().back());
      }
      return seed;
    };
    if (failed(isForward ? appendForward(*sweep, wrt[seeded], deriver, makeSeed)
                         : appendReverse(*sweep, wrt, deriver, makeSeed)))
      return nullptr;
    setResults(*sweep, terminator->getOperands().drop_front(primals));
    return succeeded(deriver.flatten(*sweep)) ? std::move(sweep) : nullptr;
  }

  /// The blocks that have `x`, which is seeded, as their result or argument.
  FailureOr<SmallVector<Value>> sweepFrom(size_t seeded, Expr x) {
    bool isBatch = x.getRank() > 0;
    Draft sweep = writeOneSweep(seeded, isBatch);
    SmallVector<Value> operands(function.getArguments());
    if (sweep && isBatch) {
      Size count = countElements(x);
      sweep = applyToBatch(*sweep, sweep->getNumArguments() - 1,
                           knownSize(count).value_or(ShapedType::kDynamic),
                           deriver);
      operands.push_back(getOneHotMasks(x, count));
    }
    if (!sweep)
      return failure();
    SmallVector<Value> blocks =
        cloneBody(builder, function.getLoc(), *sweep, operands);
    if (failed(checkSize(function)))
      return failure();
    if (isBatch)
      for (auto [block, other] :
           llvm::zip(blocks, isForward ? results : arguments))
        block = unflatten(at(block), x, at(other));
    return blocks;
  }

  /// From a first axis for the elements of `x` to the axes of a Jacobian.
  Expr unflatten(Expr batch, Expr x, Expr other) const {
    if (!isForward)
      return batch.reshape(join(x.shape(), other.shape()));
    auto last = llvm::to_vector(llvm::seq<int64_t>(1, batch.getRank()));
    last.push_back(0);
    return batch.transpose(last).reshape(join(other.shape(), x.shape()));
  }

  func::FuncOp function;
  Draft primal;
  ArrayRef<int64_t> wrt;
  Deriver &deriver;
  bool isForward;
  OpBuilder builder;
  SmallVector<Value> results, arguments;
};

} // namespace

LogicalResult appendJacobian(func::FuncOp function, ArrayRef<int64_t> wrt,
                             Deriver &deriver, bool isForward) {
  return JacobianWriter(function, wrt, deriver, isForward).run();
}

} // namespace pw

// Running sums and extrema (prefix scans) in a vector loop. The total so far is
// kept on the stack. If each lane has a scan of its own, that is one vector for
// each interleaved copy of the body. If the scan runs along the lanes, it is
// one vector whose lanes are all the same.

#include "passes/CPU/VectorBody.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::cpu {
namespace {

/// The total of an f32 sum is kept in f64, so that a sum of any length stays
/// within the error bound of f32.
Type getTotalType(RunningOp op) {
  return op.getCombiner() == Combiner::add && op.getType().isF32()
             ? Float64Type::get(op.getContext())
             : op.getType();
}

/// Computes the prefix scan within one vector, with log₂(lanes) shuffles.
Value scanLanes(ImplicitLocOpBuilder &builder, Combiner combiner, Value vector,
                Value identity) {
  int64_t lanes = cast<VectorType>(vector.getType()).getNumElements();
  for (int64_t distance = 1; distance < lanes; distance *= 2) {
    Value earlier = vector::ShuffleOp::create(
        builder, identity, vector,
        llvm::to_vector(llvm::seq(lanes - distance, 2 * lanes - distance)));
    vector = combine(builder, builder.getLoc(), combiner, earlier, vector);
  }
  return vector;
}

/// Computes the scan one lane after the other. Products must not be regrouped,
/// because a partial product may overflow though the whole does not.
Value chainLanes(ImplicitLocOpBuilder &builder, Combiner combiner, Value before,
                 Value terms, Value factors) {
  auto take = [&](Value vector, int64_t lane) -> Value {
    return vector ? vector::ExtractOp::create(builder, vector, lane) : Value();
  };
  Value total = take(before, 0), result = terms;
  for (int64_t lane :
       llvm::seq(cast<VectorType>(terms.getType()).getNumElements())) {
    Value term = take(terms, lane);
    total = advanceRunning(builder, combiner, total, term, take(factors, lane));
    result = vector::InsertOp::create(builder, total, result, lane);
  }
  return result;
}

Value spreadLast(ImplicitLocOpBuilder &builder, Value vector) {
  int64_t lanes = cast<VectorType>(vector.getType()).getNumElements();
  return vector::ShuffleOp::create(builder, vector, vector,
                                   SmallVector<int64_t>(lanes, lanes - 1));
}

} // namespace

void VectorBody::startRunning(RunningOp op, int64_t copies) {
  totals[op] = spill(Pack(
      copies, splat(getExactIdentity(op.getCombiner(), getTotalType(op)))));
}

/// Inactive lanes come last, so their values never reach an active lane.
void VectorBody::writeRunning(RunningOp op) {
  ImplicitLocOpBuilder &builder = current().builder;
  Combiner combiner = op.getCombiner();
  Type wide = getTotalType(op);
  bool isAlongLanes = std::cmp_equal(op.getAxis(), lastAxis);
  Value slot = totals.at(op), total;
  for (int64_t copy = 0; copy < loop.copies; ++copy) {
    auto widen = [&](Value operand) {
      return operand ? convertFloat(builder, getVectors(operand)[copy], wide)
                     : Value();
    };
    Value terms = widen(op.getValue()), factors = widen(op.getFactor()), result;
    Value index = getConstant(isAlongLanes ? 0 : copy * lanes);
    if (!isAlongLanes || !copy)
      total = vector::LoadOp::create(builder, VectorType::get(lanes, wide),
                                     slot, index);
    if (!isAlongLanes) {
      total = result = advanceRunning(builder, combiner, total, terms, factors);
    } else if (factors || (combiner == Combiner::mul && wide.isFloat())) {
      result = chainLanes(builder, combiner, total, terms, factors);
      total = spreadLast(builder, result);
    } else {
      Value own = scanLanes(builder, combiner, terms,
                            splat(getExactIdentity(combiner, wide)));
      result = combine(builder, op.getLoc(), combiner, total, own);
      // The same as the result's last lane, but no shuffle is in the chain.
      total = combine(builder, op.getLoc(), combiner, total,
                      spreadLast(builder, own));
    }
    if (!isAlongLanes || copy + 1 == loop.copies)
      vector::StoreOp::create(builder, total, slot, index);
    current().values[op].push_back(convertFloat(builder, result, op.getType()));
  }
}

} // namespace pw::cpu

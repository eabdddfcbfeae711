#include "passes/CPU/VectorAccess.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/CPU/Scheduler.h"

#include <map>

using namespace mlir;
using namespace pw::kernel;

namespace pw::cpu {
namespace {

/// Splits an offset that is a sum. Returns its constant part, and appends the
/// other terms to `terms`.
int64_t splitOffset(Size offset, std::vector<const void *> &terms) {
  if (auto known = getConstantIntValue(offset))
    return *known;
  if (auto sum = cast<Value>(offset).getDefiningOp<arith::AddIOp>())
    return splitOffset(sum.getLhs(), terms) + splitOffset(sum.getRhs(), terms);
  terms.push_back(offset.getOpaqueValue());
  return 0;
}

} // namespace

int64_t splitPosition(const Linear &position, AccessKey &key) {
  for (Size size : position.strides)
    key.push_back(size.getOpaqueValue());
  return splitOffset(position.offset, key);
}

SmallVector<Interleaving> findInterleavings(Block &block, int64_t lanes) {
  using Family = std::multimap<int64_t, AccessOpInterface>;
  llvm::MapVector<std::vector<const void *>, Family,
                  std::map<std::vector<const void *>, unsigned>>
      families;
  for (auto access : block.getOps<AccessOpInterface>()) {
    Linear position = access.getPosition();
    if (!isa<LoadOp, StoreOp>(access) || position.strides.empty())
      continue;
    int64_t stride =
        getConstantIntValue(position.strides.back()).value_or(INT64_MAX);
    if (stride < 2 || (stride > maxShuffledStride && !isa<LoadOp>(access)))
      continue;
    std::vector<const void *> key{access->getName().getAsOpaquePointer(),
                                  getBuffer(access).getAsOpaquePointer()};
    int64_t offset = splitPosition(position, key);
    families[key].emplace(offset, access);
  }

  SmallVector<Interleaving> found;
  for (Family &family : llvm::make_second_range(families)) {
    int64_t stride =
        getConstantIntValue(family.begin()->second.getPosition().strides.back())
            .value_or(INT64_MAX);
    bool isBlock = stride > maxShuffledStride;
    stride = isBlock ? lanes : stride;
    int64_t first = family.begin()->first - stride;
    for (auto [offset, access] : family) {
      if (offset >= first + stride || found.back().members[offset - first]) {
        found.push_back({SmallVector<AccessOpInterface>(stride), isBlock});
        first = offset;
      }
      found.back().members[offset - first] = access;
    }
  }
  llvm::erase_if(found, [](Interleaving &group) {
    return (group.isBlock || isa<StoreOp>(group.members.front())) &&
           !group.isComplete();
  });
  return found;
}

VectorType Lanes::getType(Value buffer) const {
  return VectorType::get(count, getElementTypeOrSelf(buffer));
}

Value Lanes::getMask() {
  auto type = VectorType::get(count, builder.getI1Type());
  if (!active)
    return arith::ConstantOp::create(builder,
                                     DenseElementsAttr::get(type, true));
  auto numbers =
      llvm::to_vector(llvm::seq<int32_t>(static_cast<int32_t>(count)));
  Value limit =
      builder.createOrFold<arith::IndexCastOp>(builder.getI32Type(), active);
  return builder.createOrFold<arith::CmpIOp>(
      arith::CmpIPredicate::slt,
      arith::ConstantOp::create(builder, builder.getI32VectorAttr(numbers)),
      builder.createOrFold<vector::BroadcastOp>(
          type.clone(builder.getI32Type()), limit));
}

Value Lanes::getSteps(Size stride, int64_t first) {
  Value numbers = arith::ConstantOp::create(
      builder, builder.getI64VectorAttr(
                   llvm::to_vector(llvm::seq(first, first + count))));
  Value factor = builder.createOrFold<arith::IndexCastOp>(
      builder.getI64Type(),
      getValueOrCreateConstantIndexOp(builder, builder.getLoc(), stride));
  return builder.createOrFold<arith::MulIOp>(
      numbers,
      builder.createOrFold<vector::BroadcastOp>(numbers.getType(), factor));
}

Value Lanes::gather(Value buffer, Value index, Value offsets) {
  Value zeros =
      arith::ConstantOp::create(builder, builder.getZeroAttr(getType(buffer)));
  return vector::GatherOp::create(builder, getType(buffer), buffer, index,
                                  offsets, getMask(), zeros);
}

Value Lanes::reverse(Value vector) {
  return vector::ShuffleOp::create(
      builder, vector, vector,
      llvm::to_vector(llvm::reverse(llvm::seq(count))));
}

/// With a stride of -1, the last lane has the lowest address. Returns its
/// index.
Value Lanes::getFirstInMemory(Value index) {
  return arith::SubIOp::create(
      builder, index, arith::ConstantIndexOp::create(builder, count - 1));
}

Value Lanes::load(Value buffer, Value index, Size stride) {
  VectorType type = getType(buffer);
  if (isOneInteger(stride) && !active)
    return vector::LoadOp::create(builder, type, buffer, index);
  if (isOneInteger(stride))
    return vector::MaskedLoadOp::create(
        builder, type, buffer, index, getMask(),
        arith::ConstantOp::create(builder, builder.getZeroAttr(type)));
  if (isConstantIntValue(stride, -1) && !active)
    return reverse(
        vector::LoadOp::create(builder, type, buffer, getFirstInMemory(index)));
  if (getConstantIntValue(stride))
    return gather(buffer, index, getSteps(stride));

  // A size that may be stretched gives a stride of 0 or 1 at run time.
  auto cases = scf::IndexSwitchOp::create(builder, type, cast<Value>(stride),
                                          ArrayRef<int64_t>{0, 1}, 2);
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&cases.getCaseRegions()[0]);
  Value scalar = memref::LoadOp::create(builder, buffer, index);
  scf::YieldOp::create(
      builder, vector::BroadcastOp::create(builder, type, scalar).getResult());
  builder.createBlock(&cases.getCaseRegions()[1]);
  scf::YieldOp::create(builder, load(buffer, index, builder.getIndexAttr(1)));
  builder.createBlock(&cases.getDefaultRegion());
  scf::YieldOp::create(builder, gather(buffer, index, getSteps(stride)));
  return cases.getResult(0);
}

void Lanes::store(Value value, Value buffer, Value index, Size stride) {
  if (isConstantIntValue(stride, -1) && !active)
    vector::StoreOp::create(builder, reverse(value), buffer,
                            getFirstInMemory(index));
  else if (!isOneInteger(stride))
    vector::ScatterOp::create(builder, Type(), buffer, index, getSteps(stride),
                              getMask(), value);
  else if (active)
    vector::MaskedStoreOp::create(builder, buffer, index, getMask(), value);
  else
    vector::StoreOp::create(builder, value, buffer, index);
}

void Lanes::stream(Value value, Value buffer, Value index) {
  vector::StoreOp::create(
      builder, value, buffer, index, true,
      llvm::MaybeAlign(count * getByteWidth(value.getType())));
}

Lanes Lanes::getPart(int64_t part, int64_t stride, int64_t used) {
  Sizes sizes(builder, builder.getLoc());
  Size rows = active ? Size(active) : sizes.constant(count);
  Size elements = sizes.add(sizes.multiply(rows, sizes.constant(stride)),
                            sizes.constant(used - stride - part * count));
  bool isFull = getConstantIntValue(elements).value_or(0) >= count;
  return {builder, count, isFull ? nullptr : sizes.value(elements)};
}

/// A vector whose lane i is element pick(i) of the sources laid end to end.
Value Lanes::select(ArrayRef<Value> sources,
                    function_ref<int64_t(int64_t)> pick) {
  Value result;
  SmallVector<int64_t> placed(count, vector::ShuffleOp::kPoisonIndex);
  for (auto [number, source] : llvm::enumerate(sources)) {
    SmallVector<int64_t> mask = placed;
    for (int64_t lane = 0; lane < count; ++lane) {
      if (pick(lane) / count != static_cast<int64_t>(number))
        continue;
      mask[lane] = count + pick(lane) % count;
      placed[lane] = lane;
    }
    if (mask != placed)
      result = vector::ShuffleOp::create(builder, result ? result : source,
                                         source, mask);
  }
  return result;
}

// An even stride is halved first, which takes far fewer shuffles in all.
SmallVector<Value> Lanes::deinterleave(ArrayRef<Value> parts) {
  auto stride = static_cast<int64_t>(parts.size());
  SmallVector<Value> fields(stride);
  if (stride % 2) {
    for (int64_t field = 0; field < stride; ++field)
      fields[field] = stride == 1 ? parts[0] : select(parts, [&](int64_t lane) {
        return lane * stride + field;
      });
    return fields;
  }
  for (int64_t parity : {0, 1}) {
    SmallVector<Value> half;
    for (int64_t pair = 0; pair < stride; pair += 2)
      half.push_back(select(parts.slice(pair, 2),
                            [&](int64_t lane) { return 2 * lane + parity; }));
    for (auto [field, value] : llvm::enumerate(deinterleave(half)))
      fields[2 * field + parity] = value;
  }
  return fields;
}

SmallVector<Value> Lanes::interleave(ArrayRef<Value> fields) {
  auto stride = static_cast<int64_t>(fields.size());
  auto zip = [&](ArrayRef<Value> sources, SmallVector<Value> &parts) {
    auto ways = static_cast<int64_t>(sources.size());
    for (int64_t part = 0; part < ways; ++part)
      parts.push_back(
          ways == 1 ? sources[0] : select(sources, [&](int64_t lane) {
            int64_t element = part * count + lane;
            return element % ways * count + element / ways;
          }));
  };
  SmallVector<Value> parts, halves[2];
  if (stride % 2) {
    zip(fields, parts);
    return parts;
  }
  for (auto [field, value] : llvm::enumerate(fields))
    halves[field % 2].push_back(value);
  SmallVector<Value> even = interleave(halves[0]), odd = interleave(halves[1]);
  for (auto [a, b] : llvm::zip(even, odd))
    zip({a, b}, parts);
  return parts;
}

SmallVector<Value> Lanes::loadInterleaved(Value buffer, Value index,
                                          int64_t stride, int64_t used) {
  Sizes sizes(builder, builder.getLoc());
  SmallVector<Value> parts;
  for (int64_t part = 0; part < stride; ++part)
    parts.push_back(
        getPart(part, stride, used)
            .load(buffer,
                  sizes.value(sizes.add(index, sizes.constant(part * count))),
                  sizes.constant(1)));
  return deinterleave(parts);
}

SmallVector<Value> Lanes::loadTransposed(Value buffer, Value index,
                                         Size stride) {
  Sizes sizes(builder, builder.getLoc());
  SmallVector<Value> rows;
  for (int64_t lane = 0; lane < count; ++lane) {
    // An idle lane reads the last row again.
    Size row = active ? sizes.min(sizes.subtract(active, sizes.constant(1)),
                                  sizes.constant(lane))
                      : sizes.constant(lane);
    rows.push_back(vector::LoadOp::create(
        builder, getType(buffer), buffer,
        sizes.value(sizes.add(index, sizes.multiply(row, stride)))));
  }
  return deinterleave(rows);
}

Value reduceLanes(ImplicitLocOpBuilder &builder, Combiner combiner,
                  Value vector) {
  return reduceLanes(builder, combiner, ArrayRef(vector)).front();
}

SmallVector<Value> reduceLanes(ImplicitLocOpBuilder &builder, Combiner combiner,
                               ArrayRef<Value> vectors) {
  int64_t lanes = cast<VectorType>(vectors.front().getType()).getNumElements();
  size_t count = std::min<size_t>(llvm::bit_floor(vectors.size()), lanes);
  // Each step halves every run of lanes that belongs to one total. Two vectors
  // then fit into one.
  SmallVector<Value> parts(vectors.take_front(count));
  for (int64_t half = lanes / 2; half; half /= 2) {
    size_t each = std::min<size_t>(parts.size(), 2);
    int64_t length =
        each * cast<VectorType>(parts[0].getType()).getNumElements();
    SmallVector<Value> next;
    for (size_t first = 0; first < parts.size(); first += each) {
      auto take = [&](bool isHigh) -> Value {
        return vector::ShuffleOp::create(
            builder, parts[first], parts[first + each - 1],
            llvm::filter_to_vector(llvm::seq(length), [&](int64_t lane) {
              return static_cast<bool>(lane & half) == isHigh;
            }));
      };
      Value low = take(false);
      next.push_back(
          combine(builder, builder.getLoc(), combiner, low, take(true)));
    }
    parts = next;
  }
  SmallVector<Value> totals;
  for (int64_t lane : llvm::seq<int64_t>(count))
    totals.push_back(vector::ExtractOp::create(builder, parts.front(), lane));
  if (count < vectors.size())
    totals.append(reduceLanes(builder, combiner, vectors.drop_front(count)));
  return totals;
}

} // namespace pw::cpu

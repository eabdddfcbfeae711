// Gathers and scatters in a vector loop.
//
// An offset that is the same in all lanes picks a row, which is then read or
// written as usual. Otherwise the offsets go to the stack, and each lane takes
// its own. That beats the gather instruction on all but Intel's later
// processors, and a scatter must go lane by lane anyway, since two lanes may
// meet.

#include "passes/CPU/VectorBody.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw::cpu {
namespace {

/// Every target shuffles cheaply within this many bytes of a vector.
constexpr int64_t blockBytes = 16;
/// A scatter looks for runs of equal indices among this many elements at a
/// time. A larger window would miss short runs. With a smaller one, each update
/// would wait for that of the window before.
constexpr int64_t runWindow = 16;
/// The gather instructions take no narrower elements.
constexpr int64_t minGatheredBytes = 4;
/// The f64 elements of a cache line.
constexpr uint64_t maxRecordLength = 8;

Value shuffle(ImplicitLocOpBuilder &builder, Value a, Value b, int64_t count,
              function_ref<int64_t(int64_t)> pick) {
  return vector::ShuffleOp::create(builder, a, b,
                                   llvm::map_to_vector(llvm::seq(count), pick));
}

int64_t countLanes(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

Value concatenate(ImplicitLocOpBuilder &builder, ArrayRef<Value> parts) {
  if (parts.size() == 1)
    return parts.front();
  Value low = concatenate(builder, parts.take_front(parts.size() / 2));
  Value high = concatenate(builder, parts.drop_front(parts.size() / 2));
  return shuffle(builder, low, high, 2 * countLanes(low),
                 [](int64_t lane) { return lane; });
}

/// Transposes each square block of `side` lanes across `side` vectors, by
/// taking even and odd lanes over and over.
SmallVector<Value> transposeBlocks(ImplicitLocOpBuilder &builder,
                                   ArrayRef<Value> rows, int64_t side) {
  if (rows.size() == 1)
    return {rows.front()};
  int64_t lanes = countLanes(rows.front());
  SmallVector<Value> columns(rows.size());
  for (int64_t parity : {0, 1}) {
    SmallVector<Value> half;
    for (size_t pair = 0; pair < rows.size(); pair += 2)
      half.push_back(shuffle(
          builder, rows[pair], rows[pair + 1], lanes, [&](int64_t lane) {
            int64_t source = 2 * (lane % side) + parity;
            return source / side * lanes + lane / side * side + source % side;
          }));
    for (auto [number, column] :
         llvm::enumerate(transposeBlocks(builder, half, side)))
      columns[2 * number + parity] = column;
  }
  return columns;
}

/// Reads nothing behind the first `used` elements: the buffer may end there.
Value loadBlock(ImplicitLocOpBuilder &builder, Value buffer, Value index,
                int64_t side, int64_t used) {
  auto type = VectorType::get(side, getElementTypeOrSelf(buffer));
  if (used == side)
    return vector::LoadOp::create(builder, type, buffer, index);
  auto isUsed = llvm::map_to_vector(llvm::seq(side),
                                    [&](int64_t lane) { return lane < used; });
  return vector::MaskedLoadOp::create(
      builder, type, buffer, index,
      arith::ConstantOp::create(builder, builder.getBoolVectorAttr(isUsed)),
      arith::ConstantOp::create(builder, builder.getZeroAttr(type)));
}

/// Cuts a group of scatters into records: those that update neighbouring
/// elements, as many as fill a vector of some width.
SmallVector<SmallVector<ScatterOp>> findRecords(ArrayRef<Operation *> group) {
  llvm::MapVector<AccessKey, std::multimap<int64_t, ScatterOp>,
                  std::map<AccessKey, unsigned>>
      families;
  for (Operation *op : group) {
    auto scatter = cast<ScatterOp>(op);
    AccessKey key{scatter.getBuffer().getAsOpaquePointer(),
                  scatter.getCombinerAttr().getAsOpaquePointer(),
                  scatter.getValue().getType().getAsOpaquePointer()};
    int64_t offset = splitPosition(scatter.getPosition(), key);
    families[key].emplace(offset, scatter);
  }
  SmallVector<SmallVector<ScatterOp>> records;
  for (auto &family : llvm::make_second_range(families)) {
    for (auto next = family.begin(); next != family.end();) {
      uint64_t length = 0;
      for (auto end = next;
           end != family.end() && length < maxRecordLength &&
           end->first == next->first + static_cast<int64_t>(length);
           ++end)
        ++length;
      records.emplace_back();
      for (length = llvm::bit_floor(length); length--; ++next)
        records.back().push_back(next->second);
    }
  }
  return records;
}

} // namespace

bool VectorBody::isPerLane(Value at) const {
  return lastAxis >= 0 && hasAxis(variation.of(at), lastAxis);
}

void VectorBody::findNeighbours(Block &block) {
  llvm::MapVector<AccessKey, std::multimap<int64_t, Operation *>,
                  std::map<AccessKey, unsigned>>
      fields;
  llvm::MapVector<std::pair<Value, SizeKey>, SmallVector<Operation *, 4>>
      scatters;
  for (Operation &op : block) {
    if (auto gather = dyn_cast<GatherOp>(op);
        gather && isPerLane(gather.getAt())) {
      AccessKey key{gather.getBuffer().getAsOpaquePointer(),
                    gather.getAt().getAsOpaquePointer()};
      int64_t offset = splitPosition(gather.getPosition(), key);
      fields[key].emplace(offset, &op);
    } else if (auto scatter = dyn_cast<ScatterOp>(op);
               scatter && isVector(&op)) {
      scatters[{scatter.getAt(), scatter.getPosition().strides.back()}]
          .push_back(&op);
    }
  }
  size_t known = neighbours.size();
  for (auto &[key, family] : fields) {
    int64_t side = std::min(
        lanes,
        blockBytes /
            getByteWidth(family.begin()->second->getResult(0).getType()));
    std::optional<int64_t> next;
    for (auto [offset, op] : family) {
      if (offset != next || std::cmp_equal(neighbours.back().size(), side))
        neighbours.emplace_back();
      neighbours.back().push_back(op);
      next = offset + 1;
    }
  }
  llvm::append_range(neighbours, llvm::make_second_range(scatters));
  for (auto &group : llvm::drop_begin(neighbours, known))
    for (Operation *op : group)
      neighboursOf[op] = group;
}

Value VectorBody::shift(ImplicitLocOpBuilder &builder, Value index, Value at) {
  return builder.createOrFold<arith::AddIOp>(
      arith::IndexCastOp::create(builder, builder.getIndexType(), at), index);
}

/// Returns each lane's offset from the position of the first lane of the first
/// vector. An inactive lane gets 0, which is always inside the buffer.
Pack VectorBody::getOffsets(AccessOpInterface access, Value at) {
  ImplicitLocOpBuilder &builder = current().builder;
  Pack offsets = getVectors(at);
  if (Size stride = access.getPosition().strides.back(); !isZeroInteger(stride))
    for (auto [copy, vector] : llvm::enumerate(offsets))
      vector = arith::AddIOp::create(
          builder, vector,
          getLanes().getSteps(stride, static_cast<int64_t>(copy) * lanes));
  if (loop.active)
    offsets[0] =
        arith::SelectOp::create(builder, getLanes().getMask(), offsets[0],
                                splat(builder.getI64IntegerAttr(0)));
  return offsets;
}

void VectorBody::writeGuard(GuardOp guard) {
  ImplicitLocOpBuilder &builder = current().builder;
  // What an idle lane computes is no index of the program's.
  for (Value index : getVectors(guard.getIndex(), builder.getI64IntegerAttr(0)))
    current().values[guard].push_back(
        GuardOp::create(builder, index.getType(), index, guard.getSize(),
                        guard.getFrame(), guard.getMessageAttr()));
}

void VectorBody::writeGather(GatherOp gather) {
  if (isPerLane(gather.getAt())) {
    ArrayRef<Operation *> fields = neighboursOf.at(gather);
    prefetchLanes(gather);
    for (Value offsets : getOffsets(gather, gather.getAt())) {
      if (!hasFastGather || fields.size() > 1 ||
          getByteWidth(gather.getType()) < minGatheredBytes)
        gatherFields(fields, spill(offsets));
      else
        current().values[gather].push_back(
            Lanes(current().builder, lanes, nullptr)
                .gather(gather.getBuffer(), getIndex(gather, 0), offsets));
    }
    return;
  }
  prefetchRow(gather);
  for (int64_t copy = 0; copy < loop.copies; ++copy) {
    Value index = shift(current().builder, getIndex(gather, copy),
                        getScalar(gather.getAt()));
    Value vector = getLanes().load(gather.getBuffer(), index,
                                   gather.getPosition().strides.back());
    current().values[gather].push_back(vector);
  }
}

/// Gathers neighbouring elements, such as the coordinates of a point, with one
/// load for each lane.
void VectorBody::gatherFields(ArrayRef<Operation *> fields, Value offsets) {
  ImplicitLocOpBuilder &builder = current().builder;
  auto first = cast<GatherOp>(fields.front());
  Value start = getIndex(first, 0);
  auto locateLane = [&](int64_t lane) {
    return shift(builder, start,
                 memref::LoadOp::create(builder, offsets, getConstant(lane)));
  };
  if (fields.size() == 1) {
    Value vector = splat(builder.getZeroAttr(first.getType()));
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Value element =
          memref::LoadOp::create(builder, first.getBuffer(), locateLane(lane));
      vector = vector::InsertOp::create(builder, element, vector, lane);
    }
    current().values[first].push_back(vector);
    return;
  }
  auto used = static_cast<int64_t>(fields.size()),
       side = static_cast<int64_t>(llvm::PowerOf2Ceil(used));
  SmallVector<Value> rows;
  for (int64_t row = 0; row < side; ++row) {
    SmallVector<Value> blocks;
    for (int64_t lane = row; lane < lanes; lane += side)
      blocks.push_back(
          loadBlock(builder, first.getBuffer(), locateLane(lane), side, used));
    rows.push_back(concatenate(builder, blocks));
  }
  for (auto [field, column] :
       llvm::zip(fields, transposeBlocks(builder, rows, side)))
    current().values[field->getResult(0)].push_back(column);
}

void VectorBody::scatterOne(ScatterOp scatter, Value index, Value value) {
  ImplicitLocOpBuilder &builder = current().builder;
  if (scatter.getCombiner() != Combiner::set) {
    Value total = memref::LoadOp::create(builder, scatter.getBuffer(), index);
    value = combine(builder, scatter.getLoc(), scatter.getCombiner(), total,
                    convertFloat(builder, value, total.getType()));
  }
  memref::StoreOp::create(builder, value, scatter.getBuffer(), index);
}

void VectorBody::scatterRows(ScatterOp scatter) {
  ImplicitLocOpBuilder &builder = current().builder;
  Size stride = scatter.getPosition().strides.back();
  prefetchRow(scatter);
  int64_t copy = 0;
  for (Value vector : getVectors(scatter.getValue())) {
    Value index =
        shift(builder, getIndex(scatter, copy++), getScalar(scatter.getAt()));
    if (scatter.getCombiner() != Combiner::set) {
      Value total = getLanes().load(scatter.getBuffer(), index, stride);
      vector =
          combine(builder, scatter.getLoc(), scatter.getCombiner(), total,
                  convertFloat(builder, vector, getElementTypeOrSelf(total)));
    }
    getLanes().store(vector, scatter.getBuffer(), index, stride);
  }
}

/// Stores the offsets and values of the updates on the stack. This is done for
/// all interleaved vectors before any branch. Otherwise LLVM would move the
/// work of the later vectors behind the branch, and undo the interleaving.
VectorBody::Updates VectorBody::spillUpdates(ArrayRef<Operation *> group,
                                             ArrayRef<Value> offsets) {
  Updates updates{spill(offsets)};
  for (ArrayRef<ScatterOp> record : findRecords(group)) {
    ScatterOp leader = record.front();
    Pack values;
    for (int64_t copy : llvm::seq(loop.copies))
      for (Value part : getLanes().interleave(
               llvm::map_to_vector(record, [&](ScatterOp field) {
                 return getVectors(field.getValue())[copy];
               })))
        values.push_back(convertFloat(
            current().builder, part, getElementTypeOrSelf(leader.getBuffer())));
    updates.records.push_back({leader, std::ssize(record), spill(values)});
  }
  return updates;
}

/// Updates element after element, for some of the copies. Nothing here may ask
/// for a value that the scope would remember, as this may be a branch.
void VectorBody::scatterLanes(const Updates &updates, int64_t first,
                              int64_t copies) {
  ImplicitLocOpBuilder &builder = current().builder;
  Value end = loop.active ? loop.active : getConstant((first + copies) * lanes);
  auto lanesLoop = scf::ForOp::create(builder, getConstant(first * lanes), end,
                                      getConstant(1));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(lanesLoop.getBody());
  Value lane = lanesLoop.getInductionVar(),
        at = memref::LoadOp::create(builder, updates.offsets, lane);
  for (auto [scatter, count, slot] : updates.records) {
    Value index = shift(builder, getIndex(scatter, 0), at);
    if (count == 1) {
      scatterOne(scatter, index, memref::LoadOp::create(builder, slot, lane));
      continue;
    }
    Lanes fields(builder, count, nullptr);
    Size one = builder.getIndexAttr(1);
    Value value = fields.load(
        slot, arith::MulIOp::create(builder, lane, getConstant(count)), one);
    if (scatter.getCombiner() != Combiner::set)
      value = combine(builder, scatter.getLoc(), scatter.getCombiner(),
                      fields.load(scatter.getBuffer(), index, one), value);
    fields.store(value, scatter.getBuffer(), index, one);
  }
}

/// With sorted indices, each update would wait for the one before. So where all
/// offsets equal the first or the last, the two runs are combined in registers.
void VectorBody::scatterRuns(ArrayRef<Operation *> group,
                             const Updates &updates, ArrayRef<Value> offsets,
                             int64_t first) {
  ImplicitLocOpBuilder &builder = current().builder;
  std::array<Value, 2> ends{
      vector::ExtractOp::create(builder, offsets.front(), 0),
      vector::ExtractOp::create(builder, offsets.back(), lanes - 1)};
  auto equals = [&](Value vector, Value end) -> Value {
    return arith::CmpIOp::create(
        builder, CmpIPredicate::eq, vector,
        vector::BroadcastOp::create(builder, vector.getType(), end));
  };
  Pack inFirst;
  Value inEither;
  for (Value vector : offsets) {
    inFirst.push_back(equals(vector, ends[0]));
    Value holds =
        arith::OrIOp::create(builder, inFirst.back(), equals(vector, ends[1]));
    inEither =
        inEither ? arith::AndIOp::create(builder, inEither, holds) : holds;
  }
  auto branch =
      scf::IfOp::create(builder,
                        vector::ReductionOp::create(
                            builder, vector::CombiningKind::AND, inEither),
                        true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(branch.elseYield());
  scatterLanes(updates, first, std::ssize(offsets));
  builder.setInsertionPoint(branch.thenYield());
  for (Operation *op : group) {
    auto scatter = cast<ScatterOp>(op);
    Combiner combiner = scatter.getCombiner();
    Value identity =
        splat(getExactIdentity(combiner, scatter.getValue().getType()));
    Pack values = getVectors(scatter.getValue());
    for (bool isFirst : {true, false}) {
      Value total;
      for (auto [mask, value] :
           llvm::zip(inFirst, llvm::drop_begin(values, first))) {
        Value part =
            arith::SelectOp::create(builder, mask, isFirst ? value : identity,
                                    isFirst ? identity : value);
        total = total ? combine(builder, op->getLoc(), combiner, total, part)
                      : part;
      }
      scatterOne(scatter, shift(builder, getIndex(scatter, 0), ends[!isFirst]),
                 reduceLanes(builder, combiner, total));
    }
  }
}

/// The last scatter of a group writes for all, since only then do all their
/// values exist.
void VectorBody::writeScatter(ScatterOp scatter) {
  bool isAlongLanes = scatter.getPosition().variesAlong(lastAxis);
  if (isAlongLanes && !isPerLane(scatter.getAt()))
    return scatterRows(scatter);
  ArrayRef<Operation *> group = neighboursOf.at(scatter);
  if (scatter != group.back())
    return;
  bool mayHaveRuns = !isAlongLanes && !loop.active;
  for (Operation *op : group) {
    auto member = cast<ScatterOp>(op);
    mayHaveRuns &= member.getCombiner() != Combiner::set;
    // Written now, so that no branch has them alone.
    getIndex(member, 0);
    getVectors(member.getValue());
  }
  for (ArrayRef<ScatterOp> record : findRecords(group))
    prefetchLanes(record.front());
  Pack offsets = getOffsets(scatter, scatter.getAt());
  Updates updates = spillUpdates(group, offsets);
  if (!mayHaveRuns)
    return scatterLanes(updates, 0, loop.copies);
  int64_t step = std::max<int64_t>(runWindow / lanes, 1);
  for (int64_t first = 0; first < loop.copies; first += step)
    scatterRuns(group, updates,
                ArrayRef(offsets).drop_front(first).take_front(step), first);
}

} // namespace pw::cpu

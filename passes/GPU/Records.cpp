#include "passes/GPU/Records.h"

#include "dialects/kernel/Target.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/GPU/ThreadBlock.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;

namespace pw::gpu {
namespace {

/// The fields of a record are the bits of one word.
constexpr int64_t maxStride = 64;

int64_t getOffset(AccessOpInterface access) {
  return getConstantIntValue(access.getPosition().offset).value_or(-1);
}

bool isField(AccessOpInterface access, Axes all) {
  auto store = dyn_cast<StoreOp>(*access);
  if (store ? store.getValue().getDefiningOp<ReduceOp>() != nullptr
            : !isa<LoadOp>(access))
    return false;
  Linear position = access.getPosition();
  int64_t stride = getConstantIntValue(position.strides.back()).value_or(0);
  return getAxes(position) == all && getOffset(access) >= 0 && stride > 1 &&
         stride <= maxStride;
}

} // namespace

int64_t Record::getTileBytes() const {
  return getTileStride() * getByteWidth(getBuffer(fields.front()).getType());
}

SmallVector<Record> findRecords(FusedOp fused, const Layout &layout) {
  if (layout.level != Level::device || !layout.all || layout.sharedRow ||
      layout.inner.axes != layout.getLastAxis() ||
      getVolume(fused.getSizes().back()).value_or(warpSize) < warpSize ||
      hasSerialRow(fused))
    return {};
  auto fields = llvm::filter_to_vector(
      fused.getOps<AccessOpInterface>(),
      [&](AccessOpInterface access) { return isField(access, layout.all); });
  std::ranges::stable_sort(fields, {}, getOffset);
  SmallVector<Record> records;
  for (AccessOpInterface field : fields) {
    Shape strides = field.getPosition().strides;
    Record *own = llvm::find_if(records, [&](Record &record) {
      AccessOpInterface first = record.fields.front();
      return first->getName() == field->getName() &&
             getBuffer(first) == getBuffer(field) &&
             first.getPosition().strides == strides &&
             getOffset(field) > getOffset(record.fields.back()) &&
             getOffset(field) < getOffset(first) + record.stride;
    });
    if (own == records.end())
      records.push_back({{field}, getVolume(strides.back()).value_or(0)});
    else
      own->fields.push_back(field);
  }
  // With few of its fields, a run would be mostly gaps.
  llvm::erase_if(records, [](const Record &record) {
    return std::ssize(record.fields) < std::max<int64_t>(record.stride / 2, 2);
  });
  return records;
}

RecordMover::RecordMover(FusedOp fused, ThreadPoints &points)
    : points(points), grid(points.grid), builder(points.builder) {
  if (grid.inner.lanes > 1)
    return;
  int64_t room = std::min(maxTileBytes, Target::of(fused).blockBytes / 2);
  for (Record &record : findRecords(fused, grid)) {
    Operation *inside = &builder.getBlock()->front();
    int64_t count = countThreadsAround(inside) * grid.inner.vectors;
    if (count * record.getTileBytes() > room)
      continue;
    room -= count * record.getTileBytes();
    record.tile = addSharedArray(
        findLaunch(inside), getElementTypeOrSelf(getBuffer(record.fields[0])),
        count * record.getTileStride());
    for (AccessOpInterface field : record.fields)
      recordOf[field] = records.size();
    records.push_back(record);
  }
}

SmallVector<RecordMover::Piece> RecordMover::listPieces(const Record &record) {
  Sizes at(builder, builder.getLoc());
  AccessOpInterface first = record.fields.front();
  Size stride = at.constant(record.stride), thread = points.place.innerThread;
  // The run starts at the record of the first inner thread.
  Size start = at.subtract(points.locate(first.getPosition(), 0),
                           at.multiply(thread, stride)),
       length =
           at.multiply(at.subtract(grid.shape.back(),
                                   at.subtract(points.getNumber(0), thread)),
                       stride),
       tileStart = at.product({points.place.outerThread, points.getInnerSpan(),
                               at.constant(record.getTileStride())});
  uint64_t present = 0;
  for (AccessOpInterface field : record.fields)
    present |= uint64_t{1} << (getOffset(field) - getOffset(first));

  SmallVector<Piece> pieces;
  for (int64_t round : llvm::seq(record.stride * grid.inner.vectors)) {
    Size element =
        at.add(thread, at.multiply(grid.inner.threads, at.constant(round)));
    Value exists = points.exists(grid.outer.axes);
    if (!points.isInnerEven())
      exists = both(builder, exists,
                    at.compare(CmpIPredicate::slt, element, length));
    if (std::ssize(record.fields) < record.stride) {
      Value bits = arith::ShRUIOp::create(
          builder,
          arith::ConstantIntOp::create(builder, static_cast<int64_t>(present),
                                       64),
          arith::IndexCastOp::create(builder, builder.getI64Type(),
                                     at.value(at.modulo(element, stride))));
      exists =
          both(builder, exists,
               arith::TruncIOp::create(builder, builder.getI1Type(), bits));
    }
    Size padding = record.stride == record.getTileStride()
                       ? at.constant(0)
                       : at.divide(element, stride);
    pieces.push_back({exists, at.value(at.add(start, element)),
                      at.value(at.add(tileStart, at.add(element, padding)))});
  }
  return pieces;
}

Value RecordMover::locateField(const Record &record, AccessOpInterface field,
                               int64_t vector) {
  Sizes at(builder, builder.getLoc());
  Size point =
      at.add(at.multiply(points.place.outerThread, points.getInnerSpan()),
             at.add(at.multiply(grid.inner.threads, at.constant(vector)),
                    points.place.innerThread));
  return at.value(
      at.add(at.multiply(point, at.constant(record.getTileStride())),
             at.constant(getOffset(field) - getOffset(record.fields.front()))));
}

/// The next iteration writes to the same tiles.
void RecordMover::freeTiles() {
  if (grid.loopsInner() || !isOneInteger(grid.outer.iterations))
    mlir::gpu::BarrierOp::create(builder);
}

void RecordMover::load(ArrayRef<LoadOp> loads,
                       function_ref<void(Value, Values)> define) {
  llvm::SetVector<const Record *> wanted;
  for (LoadOp load : loads)
    wanted.insert(&records[recordOf.at(load)]);
  if (wanted.empty())
    return;
  // All loads are in flight before the first is needed.
  SmallVector<std::tuple<Value, Value, Value>> arrived;
  for (const Record *record : wanted)
    for (const Piece &piece : listPieces(*record))
      arrived.emplace_back(loadIf(builder, piece.exists,
                                  getBuffer(record->fields.front()),
                                  [&] { return piece.inBuffer; }),
                           record->tile, piece.inTile);
  for (auto [value, tile, place] : arrived)
    memref::StoreOp::create(builder, value, tile, place);
  mlir::gpu::BarrierOp::create(builder);
  for (const Record *record : wanted)
    for (AccessOpInterface field : record->fields)
      define(field->getResult(0),
             llvm::map_to_vector(llvm::seq(grid.inner.vectors),
                                 [&](int64_t vector) -> Value {
                                   return memref::LoadOp::create(
                                       builder, record->tile,
                                       locateField(*record, field, vector));
                                 }));
  freeTiles();
}

void RecordMover::store(function_ref<Values(Value)> get) {
  auto stored = llvm::make_filter_range(records, [](const Record &record) {
    return isa<StoreOp>(record.fields.front());
  });
  if (stored.empty())
    return;
  for (const Record &record : stored)
    for (AccessOpInterface field : record.fields)
      for (auto [vector, value] :
           llvm::enumerate(get(cast<StoreOp>(*field).getValue())))
        memref::StoreOp::create(
            builder, value, record.tile,
            locateField(record, field, static_cast<int64_t>(vector)));
  mlir::gpu::BarrierOp::create(builder);
  for (const Record &record : stored)
    for (const Piece &piece : listPieces(record))
      writeIf(builder, piece.exists, [&] {
        memref::StoreOp::create(
            builder, memref::LoadOp::create(builder, record.tile, piece.inTile),
            getBuffer(record.fields.front()), piece.inBuffer);
      });
  freeTiles();
}

} // namespace pw::gpu

#include "passes/GPU/WarpRows.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/GPU/Layout.h"
#include "passes/GPU/ThreadBlock.h"

using namespace mlir;
using namespace pw::kernel;
using arith::CmpIPredicate;

namespace pw::gpu {
namespace {

/// The floats of the widest access to shared memory.
constexpr int64_t quad = 4;

int64_t getPaddedWidth(int64_t features) {
  return warpSize * countOwnFeatures(features);
}

int64_t countQuads(int64_t floats) {
  return llvm::divideCeilSigned(floats, quad);
}

SmallVector<Value *> listPointers(Values &values) {
  return llvm::to_vector(llvm::make_pointer_range(values));
}

} // namespace

Weights::Weights(DotOp dot)
    : terms(getConstantIntValue(dot.getLength()).value()) {
  auto fiber = dot.getRhs().getDefiningOp<FiberOp>();
  Linear position = fiber.getPosition();
  place = {fiber.getBuffer(), position.offset,
           getAsOpFoldResult(fiber.getStep()), position.strides.back(),
           dot->getParentOfType<FusedOp>().getStaticSizes().back()};
}

int64_t Weights::countPadded() const {
  return quad * countQuads(terms) * getPaddedWidth(place.features);
}

WarpRows::WarpRows(const NetworkLayout &layout, Operation *launch,
                   ImplicitLocOpBuilder &builder)
    : layout(layout), builder(builder),
      zero(arith::ConstantOp::create(builder, builder.getF32FloatAttr(0))),
      thread(cast<mlir::gpu::LaunchOp>(launch).getThreadIds().x),
      warp(at().divide(thread, at().constant(warpSize))),
      lane(at().modulo(thread, at().constant(warpSize))) {
  staging =
      addSharedArray(launch, zero.getType(),
                     layout.warps * layout.points * layout.stagedFloats, 16);
  for (const Weights &weights : layout.weights) {
    weightArrays.push_back(
        addSharedArray(launch, zero.getType(), weights.countPadded(), 16));
    loadWeights(weights, weightArrays.back());
  }
  mlir::gpu::BarrierOp::create(builder);
}

Size WarpRows::addScaled(Size base, Size index, int64_t scale) {
  return at().add(base, at().multiply(index, at().constant(scale)));
}

void WarpRows::loadWeights(const Weights &weights, Value array) {
  const RowPlace &from = weights.place;
  auto write = [&](Size index) {
    Sizes in = at();
    Size width = in.constant(getPaddedWidth(from.features)),
         term = in.divide(index, width), feature = in.modulo(index, width);
    Value hasTerm =
        in.compare(CmpIPredicate::slt, term, in.constant(weights.terms));
    Value isInside = both(
        builder, hasTerm,
        in.compare(CmpIPredicate::slt, feature, in.constant(from.features)));
    Size place = in.add(from.offset, in.multiply(term, from.length));
    Value source = in.value(in.add(place, in.multiply(feature, from.stride)));
    Value weight =
        loadIf(builder, isInside, from.buffer, [&] { return source; });
    memref::StoreOp::create(builder, weight, array, in.value(index));
  };
  writeLoop(builder, thread, at().constant(weights.countPadded()),
            at().constant(layout.warps * warpSize), {}, write);
}

void WarpRows::moveTo(Size first, Size end) {
  bool isWhole = static_cast<bool>(
      at().divideExactly(end, at().constant(layout.warps * layout.points)));
  first = addScaled(first, warp, layout.points);
  for (int64_t own : llvm::seq(layout.points)) {
    points.push_back(at().add(first, at().constant(own)));
    exists.push_back(
        isWhole ? nullptr
                : at().compare(CmpIPredicate::slt, points.back(), end));
  }
}

Size WarpRows::getFeature(int64_t own, int64_t features) {
  return features == 1
             ? at().constant(0)
             : addScaled(at().constant(own), lane, countOwnFeatures(features));
}

Value WarpRows::hasFeature(int64_t own, int64_t features) {
  return features == 1 ? nullptr : ownsFeature(own, features);
}

Value WarpRows::ownsFeature(int64_t own, int64_t features) {
  if (features == getPaddedWidth(features))
    return nullptr;
  return at().compare(CmpIPredicate::slt,
                      features == 1 ? lane : getFeature(own, features),
                      at().constant(features));
}

Value WarpRows::locate(const RowPlace &place, int64_t point, int64_t own) {
  Size row = at().add(place.offset, at().multiply(points[point], place.length));
  return at().value(at().add(
      row, at().multiply(getFeature(own, place.features), place.stride)));
}

void WarpRows::syncWarp() {
  NVVM::SyncWarpOp::create(builder,
                           arith::ConstantIntOp::create(builder, -1, 32));
}

void WarpRows::writeToMemory(Stored &row) {
  const RowPlace &place = row.place;
  int64_t count = countOwnFeatures(place.features);
  for (auto [number, value] : llvm::enumerate(row.row)) {
    auto [point, own] = std::div(static_cast<int64_t>(number), count);
    writeIf(builder,
            both(builder, exists[point], ownsFeature(own, place.features)),
            [&] {
              memref::StoreOp::create(builder, value, place.buffer,
                                      locate(place, point, own));
            });
  }
  row.isInMemory = true;
}

void WarpRows::store(const RowPlace &place, const Values &row, bool isKept) {
  stored.push_back({place, row, false});
  if (isKept)
    writeToMemory(stored.back());
}

Values WarpRows::load(const RowPlace &place) {
  for (const Stored &row : stored)
    if (row.place == place)
      return row.row;
  // Features that change threads go through the buffer.
  bool waits = false;
  for (Stored &row : stored) {
    waits |= row.place.buffer == place.buffer;
    if (row.place.buffer == place.buffer && !row.isInMemory)
      writeToMemory(row);
  }
  if (waits)
    syncWarp();
  bool isShared = isZeroInteger(place.length);
  int64_t count = countOwnFeatures(place.features);
  Values row;
  for (int64_t point : llvm::seq(layout.points))
    for (int64_t own : llvm::seq(count))
      row.push_back(
          isShared && point
              ? Value(row[own])
              : loadIf(builder,
                       both(builder, isShared ? nullptr : exists[point],
                            hasFeature(own, place.features)),
                       place.buffer,
                       [&] { return locate(place, point, own); }));
  return row;
}

/// Puts the rows in the warp's part of shared memory, one behind the other from
/// `start` on. Features that do not exist are 0 there.
void WarpRows::stage(ArrayRef<Values> rows, int64_t features, int64_t start,
                     bool clearsPoints) {
  int64_t count = countOwnFeatures(features);
  Size base = addScaled(addScaled(at().constant(start), lane, count), warp,
                        layout.points * layout.stagedFloats);
  int64_t offset = 0;
  for (const Values &row : rows)
    for (int64_t point : llvm::seq(layout.points)) {
      Values lanes(ArrayRef(row).slice(point * count, count));
      for (int64_t own : llvm::seq(count))
        if (Value counts = both(builder, ownsFeature(own, features),
                                clearsPoints ? exists[point] : nullptr))
          lanes[own] =
              arith::SelectOp::create(builder, counts, lanes[own], zero);
      storePacked(builder, pack(builder, lanes), staging,
                  at().value(at().add(base, at().constant(offset))));
      offset += getPaddedWidth(features);
    }
}

Values WarpRows::readShared(Value array, Size base, int64_t offset,
                            int64_t lanes) {
  Value place = at().value(at().add(base, at().constant(offset)));
  return unpack(builder, loadPacked(builder, array, place, lanes));
}

SmallVector<Values> WarpRows::multiply(ArrayRef<Values> rows,
                                       const Weights &weights) {
  Value array = weightArrays[llvm::find(layout.weights, weights) -
                             layout.weights.begin()];
  int64_t count = countOwnFeatures(weights.place.features),
          width = getPaddedWidth(weights.place.features),
          height = std::ssize(rows) * layout.points;
  syncWarp();
  stage(rows, weights.terms, 0, false);
  syncWarp();
  Size ownRows =
      addScaled(at().constant(0), warp, layout.points * layout.stagedFloats);
  Size ownColumns = addScaled(at().constant(0), lane, count);
  Values sums(height * count, zero);
  // With two vectors of terms in a step, one's loads overlap the other's work.
  int64_t quads = countQuads(weights.terms), step = quad * (2 - quads % 2);
  auto addTerms = [&](Size first) {
    Size left = at().add(ownRows, first),
         right = addScaled(ownColumns, first, width);
    for (int64_t start = 0; start < step; start += quad) {
      SmallVector<Values> columns;
      for (int64_t term : llvm::seq(start, start + quad))
        columns.push_back(readShared(array, right, term * width, count));
      for (int64_t row : llvm::seq(height)) {
        Values factors = readShared(
            staging, left, row * getPaddedWidth(weights.terms) + start, quad);
        for (auto [factor, column] : llvm::zip(factors, columns))
          for (auto [sum, weight] :
               llvm::zip(llvm::drop_begin(sums, row * count), column))
            sum = math::FmaOp::create(builder, factor, weight, sum);
      }
    }
  };
  writeLoop(builder, at().constant(0), at().constant(quads * quad),
            at().constant(step), listPointers(sums), addTerms);
  int64_t each = layout.points * count;
  return llvm::map_to_vector(llvm::seq(std::ssize(rows)), [&](int64_t number) {
    return Values(ArrayRef(sums).slice(number * each, each));
  });
}

/// A thread takes four by four results at a time. The matrix is padded to
/// those, and no other thread touches them.
void WarpRows::addOuterProducts(const std::array<SmallVector<Values>, 2> &rows,
                                std::array<int64_t, 2> features, Value matrix,
                                Size offset, Value isFirst) {
  int64_t height = std::ssize(rows[0]) * layout.points,
          second = height * getPaddedWidth(features[0]),
          across = countQuads(features[1]),
          warpFloats = layout.points * layout.stagedFloats;
  syncWarp();
  stage(rows[0], features[0], 0, true);
  stage(rows[1], features[1], second, true);
  mlir::gpu::BarrierOp::create(builder);
  auto addTile = [&](Size tile) {
    Size none = at().constant(0), count = at().constant(across),
         top = addScaled(none, at().divide(tile, count), quad),
         left = addScaled(none, at().modulo(tile, count), quad),
         corner = addScaled(at().add(offset, left), top, across * quad);
    auto locateLine = [&](int64_t line) {
      return at().value(at().add(corner, at().constant(line * across * quad)));
    };
    Values sums(quad * quad, zero);
    // The earlier totals arrive while the terms are added.
    Values totals = choose(
        builder, isFirst, [&] { return sums; },
        [&] {
          Values loaded;
          for (int64_t line : llvm::seq(quad))
            loaded.append(unpack(
                builder, loadPacked(builder, matrix, locateLine(line), quad)));
          return loaded;
        });
    auto addWarp = [&](Size base) {
      Size lefts = at().add(base, top), rights = at().add(base, left);
      for (int64_t row : llvm::seq(height)) {
        Values a = readShared(staging, lefts, row * getPaddedWidth(features[0]),
                              quad),
               b = readShared(staging, rights,
                              second + row * getPaddedWidth(features[1]), quad);
        for (auto [i, sum] : llvm::enumerate(sums))
          sum = math::FmaOp::create(builder, a[i / quad], b[i % quad], sum);
      }
    };
    writeLoop(builder, none, at().constant(layout.warps * warpFloats),
              at().constant(warpFloats), listPointers(sums), addWarp);
    for (auto [sum, total] : llvm::zip(sums, totals))
      sum = arith::AddFOp::create(builder, total, sum);
    for (int64_t line : llvm::seq(quad))
      storePacked(builder,
                  pack(builder, ArrayRef(sums).slice(line * quad, quad)),
                  matrix, locateLine(line));
  };
  writeLoop(builder, thread, at().constant(countQuads(features[0]) * across),
            at().constant(layout.warps * warpSize), {}, addTile);
  mlir::gpu::BarrierOp::create(builder);
}

} // namespace pw::gpu

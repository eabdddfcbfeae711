// Takes several steps of a stencil on each tile of its grid, in shared memory.
//
// A block loads a *window*: its tile, and a halo as wide as the steps of a span
// can look. It runs those steps on the whole window. The values near the rim go
// wrong, one radius deeper at each step, but those of the tile stay right, and
// only they are stored. A window at the grid's edge is moved inside, where its
// rim is the real one.
//
// Other blocks still read the old state for their halos, so the new state goes
// to a second half of its buffer. The halves swap at each span.

#include "passes/GPU/Loops/Offsets.h"
#include "passes/GPU/Loops/Stencil.h"
#include "passes/GPU/Passes.h"

#include "dialects/kernel/Levels.h"
#include "dialects/kernel/Scatters.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Lowering/Notes.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUTILESTEPSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

class TileWriter {
public:
  TileWriter(LoopOp loop, const Stencil &stencil, const Tiling &tiling,
             Sizes &sizes)
      : loop(loop), stencil(stencil), tiling(tiling), sizes(sizes),
        builder(loop.getLoc(), loop), volume(computeProduct(tiling.window)) {}

  void run() {
    Size steps = normalize(Size(loop.getSteps())).front(),
         span = number(tiling.span), count = sizes.ceilDivide(steps, span);
    host = startLoop(count);
    if (Attribute notes = loop->removeAttr(notesAttrName))
      host->setAttr(notesAttrName, notes);
    setLevel(host, Level::device);
    LoopOp tiles = startLoop(number(computeProduct(tiling.counts)));
    tiles.setIndependent(true);
    setLevel(tiles, Level::block);
    addNote(tiles, "takes " + Twine(tiling.span) + " steps on each tile of " +
                       formatShape(toShape(tiling.tile)) + ", in a window of " +
                       formatShape(toShape(tiling.window)));
    if (hasNarrowIndices())
      tiles->setAttr(narrowAttrName, builder.getUnitAttr());
    locateTile(tiles.getStep());

    for (auto [buffer, field] : stencil.fields) {
      copies[buffer] =
          allocate(builder, buffer.getLoc(), getElementTypeOrSelf(buffer),
                   sizes.value(number(field.places * volume)));
    }
    copyFields(host.getStep(), false);
    Operation *end = tiles.getBody()->getTerminator();
    loop->moveBefore(end);
    for (FusedOp fused : loop.getOps<FusedOp>())
      stencil.probes.contains(fused) ? rewriteProbe(fused)
                                     : rewriteKernel(fused);
    builder.setInsertionPoint(end);
    copyFields(sizes.add(host.getStep(), number(1)), true);
    doubleFields(count);

    // Last, since `sizes` remembers what the step meant.
    Size start = sizes.multiply(host.getStep(), span);
    loop.getTaken().replaceAllUsesWith(loop.getSteps());
    loop.getStepsMutable().assign(
        sizes.value(sizes.divideExactly(steps, span)
                        ? span
                        : sizes.min(sizes.subtract(steps, start), span)));
    builder.setInsertionPointToStart(loop.getBody());
    auto step =
        arith::AddIOp::create(builder, loop.getStep(), sizes.value(start));
    loop.getStep().replaceAllUsesExcept(step, step);
    for (FusedOp fused : loop.getOps<FusedOp>())
      eraseDeadOps(*fused.getBody());
    eraseDeadOps(*loop.getBody());
  }

private:
  Size number(int64_t value) const { return sizes.constant(value); }
  Shape toShape(ArrayRef<int64_t> list) const {
    return getAsIndexOpFoldResult(builder.getContext(), list);
  }
  Value word(Size size) {
    return builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(),
                                                    sizes.value(size));
  }
  Value toIndex(Value word) {
    return arith::IndexCastOp::create(builder, builder.getIndexType(), word);
  }

  /// Whether no access can reach past 2³⁰ elements, nor the steps count so far.
  bool hasNarrowIndices() {
    constexpr int64_t limit = 1 << 30;
    auto isNarrow = [&](AccessOpInterface access) {
      Value buffer = getBuffer(access);
      if (auto alloc =
              buffer ? buffer.getDefiningOp<memref::AllocOp>() : nullptr)
        return getVolume(alloc.getMixedSizes()).value_or(limit) < limit;
      Linear position = access.getPosition();
      Offset offset(position.offset);
      double reach = std::abs(static_cast<double>(offset.constant));
      for (Offset::Term term : offset.terms)
        reach += std::abs(static_cast<double>(term.factor)) *
                 static_cast<double>(term.count ? term.count : limit);
      for (auto [stride, extent] :
           llvm::zip(position.strides,
                     access->getParentOfType<FusedOp>().getStaticSizes()))
        reach += std::abs(static_cast<double>(
                     getConstantIntValue(stride).value_or(limit))) *
                 static_cast<double>(extent);
      return reach < limit &&
             (!isa<GatherOp>(access) || stencil.neighbours.contains(access));
    };
    // Other index arithmetic is on positions, if the program has no `?` size.
    auto isKnown = [&](Value value) {
      return !value.getType().isIndex() || !isDefinedOutside(value, loop) ||
             std::abs(getConstantIntValue(value).value_or(limit)) < limit;
    };
    return isKnown(loop.getSteps()) &&
           !loop.walk([&](Operation *op) -> WalkResult {
                  if (auto access = dyn_cast<AccessOpInterface>(op))
                    return success(isNarrow(access));
                  return success(!isa<FusedOp>(op->getParentOp()) ||
                                 llvm::all_of(op->getOperands(), isKnown));
                })
                .wasInterrupted();
  }

  /// Leaves the builder in its body.
  LoopOp startLoop(Size steps) {
    auto own = LoopOp::create(builder, TypeRange(), sizes.value(steps),
                              ValueRange(), ArrayRef<int64_t>());
    builder.setInsertionPointToEnd(own.getBody());
    builder.setInsertionPoint(NextOp::create(builder, ValueRange()));
    return own;
  }

  void locateTile(Value tile) {
    for (auto [extent, window, length, count, stride] :
         llvm::zip(stencil.shape, tiling.window, tiling.tile, tiling.counts,
                   getStrides(tiling.counts))) {
      Size start = sizes.multiply(
          sizes.modulo(sizes.divide(tile, number(stride)), number(count)),
          number(length));
      Size halo = number((window - length) / 2);
      starts.push_back(start);
      origins.push_back(sizes.min(sizes.subtract(sizes.max(start, halo), halo),
                                  number(extent - window)));
    }
  }

  /// The same access, for a kernel over the window.
  Linear shift(Linear position) {
    for (auto [origin, stride] : llvm::zip(origins, position.strides))
      position.offset =
          sizes.add(position.offset, sizes.multiply(origin, stride));
    return position;
  }

  Value getIndex(size_t axis, Size offset) {
    Linear position{offset, Shape(origins.size(), number(0))};
    position.strides[axis] = number(1);
    return toIndex(createAccess<IndexOp>(builder, builder.getLoc(), position));
  }

  Value clamp(Value index, int64_t end) {
    return arith::MinSIOp::create(
        builder, arith::MaxSIOp::create(builder, index, sizes.value(number(0))),
        sizes.value(number(end - 1)));
  }

  /// What a scatter takes as its index to write only the points of the tile.
  Value skipHalo(function_ref<Value(size_t)> getCoordinate) {
    Value isOwn = arith::ConstantIntOp::create(builder, 1, 1);
    for (auto [axis, start, length] : llvm::enumerate(starts, tiling.tile)) {
      Value within = arith::SubIOp::create(builder, getCoordinate(axis),
                                           sizes.value(start));
      isOwn = builder.createOrFold<arith::AndIOp>(
          arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, within,
                                sizes.value(number(length))),
          isOwn);
    }
    return arith::SelectOp::create(
        builder, isOwn, word(number(0)),
        arith::ConstantIntOp::create(builder, nowhere, 64));
  }

  Value skipHalo() {
    return skipHalo([&](size_t axis) { return getIndex(axis, origins[axis]); });
  }

  void storeUnless(Value skip, Value value, Value buffer,
                   const Linear &position) {
    auto [known, terms] = packLinear(position);
    ScatterOp::create(builder, Combiner::set, value, skip, buffer,
                      sizes.value(number(1)), ArrayRef<int64_t>(), terms, known)
        ->setAttr(exclusiveAttrName, builder.getUnitAttr());
  }

  Size getHalf(const Field &field, Size span) {
    return field.isWritten
               ? sizes.multiply(sizes.modulo(span, number(2)),
                                number(field.places * field.distance))
               : number(0);
  }

  /// A loop of one span can read a carry from where that was copied. This
  /// erases the copy's store, and returns its load.
  LoadOp bypassCopy(Value buffer, const Field &field, int64_t place) {
    if (!field.isWritten || !isOneInteger(host.getSteps()))
      return nullptr;
    auto coversPlace = [&](AccessOpInterface access) {
      return access->getParentOfType<FusedOp>().getStaticSizes() ==
                 ArrayRef(computeProduct(stencil.shape)) &&
             isOneInteger(access.getPosition().strides.front());
    };
    StoreOp copy;
    for (Operation *user : buffer.getUsers()) {
      Operation *kernel = user->getParentOp();
      if (loop->isAncestor(user) ||
          !host->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(
              host))
        continue;
      auto store = dyn_cast<StoreOp>(user);
      std::optional<int64_t> start =
          store ? getConstantIntValue(store.getPosition().offset)
                : std::nullopt;
      if (!start || kernel->getBlock() != host->getBlock() ||
          !coversPlace(store) || *start % field.distance)
        return nullptr;
      if (*start == place * field.distance && std::exchange(copy, store))
        return nullptr;
    }
    LoadOp original = copy ? copy.getValue().getDefiningOp<LoadOp>() : nullptr;
    auto source = original
                      ? original.getBuffer().getDefiningOp<memref::AllocOp>()
                      : nullptr;
    if (!source || !coversPlace(original) || isWrittenIn(loop, source) ||
        getVolume(source.getMixedSizes()).value_or(INT64_MAX) > INT32_MAX)
      return nullptr;
    for (Operation *op = copy->getParentOp(); op != host;
         op = op->getNextNode())
      if (isWrittenIn(op, source))
        return nullptr;
    copy.erase();
    return original;
  }

  /// Into the window before that span, or out of it.
  void copyFields(Size span, bool isOut) {
    OpBuilder::InsertionGuard guard(builder);
    auto kernel = FusedOp::create(builder, toShape(tiling.window));
    addNote(kernel, isOut ? "separate because it stores the tile"
                          : "separate because it loads the window");
    builder.setInsertionPointToEnd(kernel.getBody());
    Value skip = isOut ? skipHalo() : nullptr;
    Location loc = builder.getLoc();
    for (auto [buffer, field] : stencil.fields) {
      if (field.isTemporary || (isOut && !field.isWritten))
        continue;
      for (int64_t place : llvm::seq(field.places)) {
        Linear inside{number(place * volume),
                      toShape(getStrides(tiling.window))},
            outside{sizes.add(getHalf(field, span),
                              number(field.first + place * field.distance)),
                    toShape(getStrides(stencil.shape))};
        Value source = isOut ? copies[buffer] : buffer;
        if (LoadOp original =
                isOut ? nullptr : bypassCopy(buffer, field, place)) {
          source = original.getBuffer();
          outside.offset = original.getPosition().offset;
        }
        outside = shift(outside);
        Value value = createAccess<LoadOp>(builder, loc,
                                           isOut ? inside : outside, source);
        if (isOut)
          storeUnless(skip, value, buffer, outside);
        else
          createAccess<StoreOp>(builder, loc, inside, value, copies[buffer]);
      }
    }
  }

  /// Where the grid at that offset of a field lies in the block's copy.
  Size findPlace(const Field &field, Size offset) {
    if (field.places == 1)
      return number(0);
    Size place = sizes.divide(sizes.subtract(offset, number(field.first)),
                              number(field.distance));
    return sizes.multiply(sizes.modulo(place, number(field.places)),
                          number(volume));
  }

  void rewriteKernel(FusedOp fused) {
    fused.setSizes(toShape(tiling.window));
    auto accesses = llvm::to_vector(fused.getOps<AccessOpInterface>());
    builder.setInsertionPointToStart(fused.getBody());
    Value skip = skipHalo();
    for (AccessOpInterface access : accesses) {
      builder.setInsertionPoint(access);
      Linear position = access.getPosition();
      Value buffer = getBuffer(access);
      auto neighbour = stencil.neighbours.find(access);
      if (neighbour == stencil.neighbours.end()) {
        access.setPosition(shift(position));
        if (auto store = dyn_cast<StoreOp>(*access)) {
          storeUnless(skip, store.getValue(), buffer, store.getPosition());
          store.erase();
        }
        continue;
      }
      Extents strides = getStrides(tiling.window);
      position = {findPlace(stencil.fields.lookup(buffer), position.offset),
                  toShape(strides)};
      if (auto gather = dyn_cast<GatherOp>(*access)) {
        Value at = sizes.value(number(0));
        for (auto [axis, shift] : llvm::enumerate(neighbour->second.shifts)) {
          if (!shift)
            continue;
          position.strides[axis] = number(0);
          Value index =
              clamp(getIndex(axis, number(shift)), tiling.window[axis]);
          at = builder.createOrFold<arith::AddIOp>(
              builder.createOrFold<arith::MulIOp>(
                  index, sizes.value(number(strides[axis]))),
              at);
        }
        gather.getAtMutable().assign(word(at));
      }
      access.setPosition(position);
      access->replaceUsesOfWith(buffer, copies[buffer]);
    }
  }

  /// Every block runs all of it, and stores what comes from its own tile.
  void rewriteProbe(FusedOp fused) {
    AccessOpInterface read = stencil.probes.lookup(fused);
    Value buffer = getBuffer(read);
    Field field = stencil.fields.lookup(buffer);
    builder.setInsertionPoint(read);
    Value element =
        createAccess<IndexOp>(builder, read.getLoc(), read.getPosition());
    if (auto gather = dyn_cast<GatherOp>(*read))
      element = arith::AddIOp::create(builder, element, gather.getAt());
    element = toIndex(element);
    auto divide = [&](int64_t divisor) -> Value {
      Value by = sizes.value(number(divisor)),
            quotient = builder.createOrFold<arith::DivUIOp>(element, by);
      element = builder.createOrFold<arith::RemUIOp>(element, by);
      return quotient;
    };
    Value at = arith::MulIOp::create(builder, divide(field.distance),
                                     sizes.value(number(volume)));
    SmallVector<Value> coordinates;
    for (auto [stride, origin, window, inside] :
         llvm::zip(getStrides(stencil.shape), origins, tiling.window,
                   getStrides(tiling.window))) {
      coordinates.push_back(divide(stride));
      Value index = clamp(arith::SubIOp::create(builder, coordinates.back(),
                                                sizes.value(origin)),
                          window);
      at = arith::AddIOp::create(
          builder, at,
          arith::MulIOp::create(builder, index, sizes.value(number(inside))));
    }
    Value skip = skipHalo([&](size_t axis) { return coordinates[axis]; });
    read->replaceAllUsesWith(createAccess<GatherOp>(
        builder, read.getLoc(), {number(0), Shape(fused.getRank(), number(0))},
        word(at), copies[buffer]));
    read.erase();
    builder.setInsertionPointToEnd(fused.getBody());
    for (StoreOp store : llvm::to_vector(fused.getOps<StoreOp>())) {
      storeUnless(skip, store.getValue(), store.getBuffer(),
                  store.getPosition());
      store.erase();
    }
  }

  void doubleFields(Size spans) {
    for (auto [buffer, field] : stencil.fields) {
      if (!field.isWritten || field.isTemporary)
        continue;
      buffer.getDefiningOp()->setOperand(
          0, sizes.value(number(2 * field.places * field.distance)));
      for (Operation *user : llvm::to_vector(buffer.getUsers())) {
        if (!host->isBeforeInBlock(
                host->getBlock()->findAncestorOpInBlock(*user)))
          continue;
        auto access = cast<AccessOpInterface>(user);
        Linear position = access.getPosition();
        position.offset = sizes.add(position.offset, getHalf(field, spans));
        access.setPosition(position);
      }
    }
  }

  LoopOp loop, host;
  const Stencil &stencil;
  const Tiling &tiling;
  Sizes &sizes;
  ImplicitLocOpBuilder builder;
  /// Of a window.
  int64_t volume;
  /// Where the tile and the window begin.
  Shape starts, origins;
  DenseMap<Value, Value> copies;
};

} // namespace
} // namespace gpu

namespace {

struct GpuTileSteps : impl::GpuTileStepsPassBase<GpuTileSteps> {
  void runOnOperation() override {
    constexpr int64_t guessedSteps = 48;
    func::FuncOp function = getOperation();
    for (LoopOp loop : listOps<LoopOp>(function)) {
      if (loop.getFlag() || loop.getIndependent() || loop.getOrdered() ||
          getStatedLevel(loop) || getLevelAround(loop) != Level::device)
        continue;
      Sizes sizes(function);
      if (auto stencil = gpu::Stencil::match(loop, sizes))
        if (auto tiling = gpu::chooseTiling(
                *stencil,
                getConstantIntValue(loop.getSteps()).value_or(guessedSteps),
                Target::of(function)))
          gpu::TileWriter(loop, *stencil, *tiling, sizes).run();
    }
  }
};

} // namespace
} // namespace pw

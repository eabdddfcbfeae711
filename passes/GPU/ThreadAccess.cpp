#include "passes/GPU/ThreadAccess.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Lowering/RuntimeCalls.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// A wider vector is several accesses, of which each uses a part of its
/// sectors.
constexpr int64_t maxPackedBytes = 4 * maxVectorBytes;
/// The least that an asynchronous copy can move.
constexpr int64_t minCopiedBytes = 4;

bool isReversed(const Transfer &transfer) {
  return isConstantIntValue(transfer.position.strides.back(), -1);
}

} // namespace

//===----------------------------------------------------------------------===//
// Alignment
//===----------------------------------------------------------------------===//

bool ThreadAccess::canUseVectors(const Transfer &transfer) const {
  int64_t lanes = grid.inner.lanes;
  auto [offset, strides] = transfer.position;
  if (lanes == 1 ||
      lanes * getByteWidth(transfer.buffer.getType()) > maxPackedBytes ||
      !(isOneInteger(strides.back()) ||
        (isReversed(transfer) && !grid.isSkewed)))
    return false;
  auto mayMatch = [&](Size size, std::optional<int64_t> wanted) {
    std::optional<int64_t> known = getConstantIntValue(size);
    return !known || !wanted || (*known - *wanted) % lanes == 0;
  };
  for (size_t axis = 0; axis + 1 < strides.size(); ++axis)
    if (!mayMatch(strides[axis],
                  grid.isSkewed
                      ? getVolume(ArrayRef(grid.shape).drop_front(axis + 1))
                      : 0))
      return false;
  return mayMatch(offset, isReversed(transfer) ? lanes - 1 : 0);
}

/// This is the same for all the threads of a row, and unless the layout is
/// skewed for the whole kernel.
Value ThreadAccess::isAligned(const Transfer &transfer) {
  Sizes at(builder, builder.getLoc());
  auto divides = [&](int64_t divisor, Size size) {
    return at.compare(arith::CmpIPredicate::eq,
                      at.modulo(size, at.constant(divisor)), at.constant(0));
  };
  int64_t lanes = grid.inner.lanes;
  Size first = transfer.position.offset;
  if (grid.isSkewed)
    first = locateVector(transfer, 0);
  else if (isReversed(transfer))
    first = at.subtract(first, at.constant(lanes - 1));
  Value aligned =
      divides(getPackedAlignment(transfer.buffer, lanes),
              getAddress(builder, builder.getLoc(), transfer.buffer, first));
  if (!grid.isSkewed)
    for (Size stride : ArrayRef(transfer.position.strides).drop_back())
      aligned = both(builder, aligned, divides(lanes, stride));
  return aligned;
}

/// In a skewed layout, an operand with other strides than the rest is seldom
/// aligned, and must not hold those back.
SmallVector<ThreadAccess::Group>
ThreadAccess::group(ArrayRef<Transfer> transfers) {
  SmallVector<Group> groups;
  for (auto [number, transfer] : llvm::enumerate(transfers)) {
    bool isWide = canUseVectors(transfer);
    Group *own = llvm::find_if(groups, [&](const Group &other) {
      return isWide == (other.aligned != nullptr) &&
             (!grid.isSkewed ||
              transfers[other.members.front()].position.strides ==
                  transfer.position.strides);
    });
    if (own == groups.end())
      own = &groups.emplace_back();
    own->members.push_back(number);
    if (isWide)
      own->aligned = both(builder, own->aligned, isAligned(transfer));
  }
  return groups;
}

/// One branch serves all vectors, if one condition holds for them all.
int64_t ThreadAccess::countTogether() const {
  return points.isInnerEven() && !points.isRagged() ? grid.inner.vectors : 1;
}

Value ThreadAccess::locateVector(const Transfer &transfer, int64_t vector) {
  int64_t lanes = grid.inner.lanes;
  return points.locate(transfer.position,
                       vector * lanes + (isReversed(transfer) ? lanes - 1 : 0));
}

/// The lanes in the order that they have in memory.
Value ThreadAccess::packLanes(const Transfer &transfer, ValueRange lanes) {
  return isReversed(transfer) ? pack(builder, Values(llvm::reverse(lanes)))
                              : pack(builder, lanes);
}

//===----------------------------------------------------------------------===//
// Loads
//===----------------------------------------------------------------------===//

Values ThreadAccess::loadLanes(const Transfer &load, Axes axes,
                               int64_t vector) {
  int64_t lanes = grid.inner.lanes;
  return llvm::map_to_vector(
      llvm::seq(vector * lanes, (vector + 1) * lanes), [&](int64_t copy) {
        return loadIf(
            builder, both(builder, load.wanted, points.exists(axes, copy)),
            load.buffer, [&] { return points.locate(load.position, copy); });
      });
}

/// The vectors stay packed until the branch has ended. To take one apart, the
/// thread would have to wait for it, before it has asked for the next.
void ThreadAccess::loadVectors(ArrayRef<Transfer *> loads, Value aligned,
                               Axes axes, int64_t begin, int64_t end) {
  int64_t lanes = grid.inner.lanes;
  auto forEach = [&](auto write) {
    Values results;
    for (int64_t vector : llvm::seq(begin, end))
      for (const Transfer *load : loads)
        results.push_back(write(*load, vector));
    return results;
  };
  Value exists = points.hasVector(axes, begin);
  Value isWhole = both(builder, exists, points.isWhole(begin));
  Values packed = choose(
      builder, both(builder, aligned, isWhole),
      [&] {
        return forEach([&](const Transfer &load, int64_t vector) {
          Type type = getPackedType(getElementTypeOrSelf(load.buffer), lanes);
          return choose(
                     builder, load.wanted,
                     [&]() -> Values {
                       return {loadPacked(builder, load.buffer,
                                          locateVector(load, vector), lanes)};
                     },
                     [&]() -> Values {
                       return {arith::ConstantOp::create(
                           builder, builder.getZeroAttr(type))};
                     })
              .front();
        });
      },
      [&] {
        return forEach([&](const Transfer &load, int64_t vector) {
          return packLanes(load, loadLanes(load, axes, vector));
        });
      });
  for (auto [number, vector] : llvm::enumerate(packed)) {
    Transfer &load = *loads[number % loads.size()];
    Values own = unpack(builder, vector);
    if (isReversed(load))
      std::ranges::reverse(own);
    load.values.append(own);
  }
}

void ThreadAccess::load(MutableArrayRef<Transfer> loads, Axes axes) {
  if (!(axes & grid.inner.axes)) {
    for (Transfer &load : loads)
      load.values = {loadIf(builder, points.exists(axes), load.buffer,
                            [&] { return points.locate(load.position, 0); })};
    return;
  }
  for (const Group &alike : group(loads)) {
    auto members = llvm::map_to_vector(
        alike.members, [&](size_t member) { return &loads[member]; });
    int64_t together = countTogether();
    for (int64_t vector = 0; vector < grid.inner.vectors; ++vector) {
      if (!alike.aligned)
        for (Transfer *load : members)
          load->values.append(loadLanes(*load, axes, vector));
      else if (vector % together == 0)
        loadVectors(members, alike.aligned, axes, vector, vector + together);
    }
  }
}

/// The fewer branches there are, the longer their slow paths, and `ptxas` runs
/// through a short one with its instructions turned off.
void ThreadAccess::copyToShared(ArrayRef<Transfer> loads,
                                ArrayRef<Value> arrays) {
  int64_t lanes = grid.inner.lanes;
  auto getBytes = [&](size_t member) {
    return lanes * getByteWidth(arrays[member].getType());
  };
  auto getPlace = [&](int64_t vector) {
    Sizes at(builder, builder.getLoc());
    return at.value(at.multiply(points.getNumber(vector), at.constant(lanes)));
  };
  auto copyDirectly = [&](ArrayRef<size_t> members, int64_t vector) {
    for (size_t member : members)
      CopyAsyncOp::create(builder, getBytes(member), loads[member].buffer,
                          locateVector(loads[member], vector), arrays[member],
                          getPlace(vector));
  };
  // These pass through registers, all of them in flight together.
  auto copyLanes = [&](ArrayRef<size_t> members, int64_t begin, int64_t end) {
    SmallVector<Values> arrived;
    for (int64_t vector : llvm::seq(begin, end))
      for (size_t member : members)
        arrived.push_back(loadLanes(loads[member], grid.all, vector));
    const Values *next = arrived.begin();
    for (int64_t vector : llvm::seq(begin, end))
      writeIf(builder, points.hasVector(grid.all, vector), [&] {
        for (size_t member : members)
          storePacked(builder, pack(builder, *next++), arrays[member],
                      getPlace(vector));
      });
  };

  int64_t together = countTogether();
  for (const Group &alike : group(loads)) {
    SmallVector<size_t> direct, others;
    for (size_t member : alike.members)
      (getBytes(member) >= minCopiedBytes &&
               getBytes(member) <= maxVectorBytes &&
               (lanes == 1 || (alike.aligned && !isReversed(loads[member])))
           ? direct
           : others)
          .push_back(member);
    for (int64_t first = 0; first < grid.inner.vectors && !direct.empty();
         first += together)
      writeIf(builder, points.hasVector(grid.all, first), [&] {
        writeIf(
            builder, both(builder, alike.aligned, points.isWhole(first)),
            [&] {
              for (int64_t vector : llvm::seq(first, first + together))
                copyDirectly(direct, vector);
            },
            [&] { copyLanes(direct, first, first + together); });
      });
    if (!others.empty())
      copyLanes(others, 0, grid.inner.vectors);
  }
}

//===----------------------------------------------------------------------===//
// Stores
//===----------------------------------------------------------------------===//

void ThreadAccess::store(ArrayRef<Transfer> stores, Value condition) {
  if (stores.empty())
    return;
  auto storeCopy = [&](const Transfer &store, int64_t copy) {
    memref::StoreOp::create(builder, store.values[copy], store.buffer,
                            points.locate(store.position, copy));
  };
  if (!(getAxes(stores.front().position) & grid.inner.axes))
    return writeIf(builder, condition, [&] {
      for (const Transfer &store : stores)
        storeCopy(store, 0);
    });

  int64_t lanes = grid.inner.lanes;
  SmallVector<Group> groups = group(stores);
  for (int64_t vector : llvm::seq(grid.inner.vectors)) {
    Value exists =
        both(builder, condition, points.hasVector(grid.inner.axes, vector));
    for (const Group &alike : groups) {
      auto storeLanes = [&] {
        for (int64_t copy : llvm::seq(vector * lanes, (vector + 1) * lanes))
          writeIf(builder, points.hasLane(copy), [&] {
            for (size_t member : alike.members)
              storeCopy(stores[member], copy);
          });
      };
      auto storeVectors = [&] {
        for (size_t member : alike.members) {
          const Transfer &store = stores[member];
          storePacked(
              builder,
              packLanes(store,
                        ArrayRef(store.values).slice(vector * lanes, lanes)),
              store.buffer, locateVector(store, vector));
        }
      };
      writeIf(builder, exists, [&] {
        if (alike.aligned)
          writeIf(builder, both(builder, alike.aligned, points.isWhole(vector)),
                  storeVectors, storeLanes);
        else
          storeLanes();
      });
    }
  }
}

} // namespace pw::gpu

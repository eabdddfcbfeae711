#include "passes/Lowering/Notes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// The bytes that are read or written at each point of a set of axes.
llvm::MapVector<Axes, int64_t> countBytes(FusedOp fused) {
  llvm::MapVector<Axes, int64_t> bytes;
  Variation variation(fused);
  for (auto access : fused.getOps<AccessOpInterface>())
    if (isa<LoadOp, StoreOp, GatherOp, ScatterOp>(access))
      bytes[isa<LoadOp, StoreOp>(access)
                ? getAxes(access.getPosition())
                : variation.of(access.getOperation())] +=
          getByteWidth(getBuffer(access).getType());
  return bytes;
}

} // namespace

std::string formatShape(ArrayRef<Size> shape) {
  auto format = [](Size size) {
    std::optional<int64_t> known = getConstantIntValue(size);
    return known ? std::to_string(*known) : "?";
  };
  return llvm::join(llvm::map_range(shape, format), "x");
}

Size countTraffic(FusedOp fused, Sizes &sizes) {
  Size total = sizes.constant(0);
  for (auto [axes, width] : countBytes(fused))
    total = sizes.add(
        total, sizes.multiply(sizes.product(pick(fused.getSizes(), axes)),
                              sizes.constant(width)));
  return total;
}

void handOverNotes(FusedOp fused, Operation *successor, Sizes &sizes) {
  if (Size traffic = countTraffic(fused, sizes); getConstantIntValue(traffic))
    addNote(successor, "moves " + formatShape(traffic) + " bytes");
  else
    addNote(successor,
            "moves " +
                Twine(countBytes(fused).lookup(firstAxes(fused.getRank()))) +
                " bytes for each point, besides what is broadcast");
  if (auto notes =
          dyn_cast_or_null<ArrayAttr>(fused->removeAttr(notesAttrName)))
    for (StringRef note : notes.getAsValueRange<StringAttr>())
      addNote(successor, note);
}

} // namespace pw::kernel

#include "dialects/kernel/Schedule.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pw::kernel {
namespace {

ParseResult parseCount(AsmParser &parser, std::optional<int64_t> &count) {
  return succeeded(parser.parseOptionalQuestion())
             ? (count = ShapedType::kDynamic, success())
             : parser.parseInteger(count.emplace());
}

void printCount(AsmPrinter &printer, std::optional<int64_t> count) {
  int64_t number = count.value_or(1);
  ShapedType::isDynamic(number) ? printer << '?' : printer << number;
}

ParseResult parseLayout(AsmParser &parser, SmallVector<SplitAttr> &layout) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parser.parseCustomAttributeWithFallback(layout.emplace_back());
  });
}

void printLayout(AsmPrinter &printer, ArrayRef<SplitAttr> layout) {
  printer << '[';
  printer.printStrippedAttrOrType(layout);
  printer << ']';
}

ParseResult parseTile(AsmParser &parser, DenseI64ArrayAttr &tile) {
  SmallVector<int64_t> extents;
  auto parseExtent = [&]() -> ParseResult {
    int64_t &extent = extents.emplace_back(ShapedType::kDynamic);
    return succeeded(parser.parseOptionalQuestion())
               ? success()
               : parser.parseInteger(extent);
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseExtent))
    return failure();
  tile = parser.getBuilder().getDenseI64ArrayAttr(extents);
  return success();
}

void printTile(AsmPrinter &printer, DenseI64ArrayAttr tile) {
  printer << '[';
  llvm::interleaveComma(tile.asArrayRef(), printer,
                        [&](int64_t extent) { printCount(printer, extent); });
  printer << ']';
}

LogicalResult verifyOrdered(FusedOp kernel, const Schedule &schedule,
                            Axes row) {
  Axes ordered = getOrderedAxes(kernel);
  if (!ordered ||
      (!row && schedule.jam.value_or(Jam()).count == 1 &&
       (!schedule.tile ||
        llvm::all_of(pick(*schedule.tile, ordered), isZeroInteger))))
    return success();
  return kernel.emitOpError("sets elements in order, so it can have no row, no "
                            "jam, and no cut across [")
         << toList(ordered) << "]";
}

ScheduleAttr getScheduleAttr(FusedOp kernel) {
  return kernel->getAttrOfType<ScheduleAttr>(scheduleAttrName);
}

} // namespace
} // namespace pw::kernel

#define GET_ATTRDEF_CLASSES
#include "dialects/kernel/Attributes.cpp.inc"

namespace pw::kernel {

void KernelDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/kernel/Attributes.cpp.inc"
      >();
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   DenseI64ArrayAttr, DenseI64ArrayAttr tile,
                                   DenseI64ArrayAttr jam,
                                   std::optional<int64_t> lanes,
                                   std::optional<int64_t> vectors, BoolAttr,
                                   std::optional<int64_t> shared, BoolAttr,
                                   BoolAttr, std::optional<int64_t> resident,
                                   ArrayRef<SplitAttr> layout) {
  if (!layout.empty() && (tile || jam || lanes || vectors))
    return emitError() << "a layout takes the place of the tile, the jam, the "
                          "lanes and the vectors";
  auto isCount = [](int64_t count) { return count >= 1 && count <= maxCopies; };
  if (lanes && !(isCount(*lanes) && llvm::isPowerOf2_64(*lanes)))
    return emitError() << "lanes must be a power of two up to " << maxCopies;
  if (vectors && !isCount(*vectors))
    return emitError() << "vectors must be from 1 to " << maxCopies;
  if (shared.value_or(1) < 1 || shared > maxSharedRow)
    return emitError() << "shared must be from 1 to " << maxSharedRow;
  if (resident && !isCount(*resident))
    return emitError() << "resident must be from 1 to " << maxCopies;
  if (tile && llvm::any_of(tile.asArrayRef(), [](int64_t extent) {
        return extent < 0 && ShapedType::isStatic(extent);
      }))
    return emitError() << "an extent of the tile is negative";
  if (jam && (!llvm::all_of(jam.asArrayRef(), isCount) ||
              llvm::count(jam.asArrayRef(), 1) + 1 < jam.size()))
    return emitError() << "jam must be 1 on every axis but one, and at most "
                       << maxCopies << " there";
  return success();
}

LogicalResult verifySchedule(FusedOp kernel, Axes neededRow) {
  ScheduleAttr given = getScheduleAttr(kernel);
  DenseI64ArrayAttr tile = given ? given.getTile() : nullptr;
  size_t unknown =
      tile ? llvm::count(tile.asArrayRef(), ShapedType::kDynamic) : 0;
  if (given)
    unknown += countUnknown(given.getLayout());
  if (unknown != kernel.getDynamicTile().size())
    return kernel.emitOpError("needs a tile operand for each ? of its tile");
  for (StoreOp store : kernel.getOps<StoreOp>())
    if (store.getPartial() && (!given || given.getLayout().empty() ||
                               !store.getValue().getDefiningOp<ReduceOp>()))
      return store.emitOpError(
          "can be partial only for a reduction, in a kernel with a layout");
  if (!given)
    return verifyOrdered(kernel, {}, neededRow);
  for (DenseI64ArrayAttr list : {tile, given.getJam()})
    if (list && list.size() != kernel.getRank())
      return kernel.emitOpError()
             << "needs a tile and a jam with an entry for each of its "
             << kernel.getRank() << " axes";
  if (given.getRow() &&
      failed(verifyAxes(kernel, kernel, "row", given.getRow())))
    return failure();
  for (SplitAttr split : given.getLayout())
    if (failed(verifyAxes(kernel, kernel, "axes", split.getAxes())))
      return failure();

  Schedule schedule = getSchedule(kernel);
  Axes row = schedule.row.value_or(neededRow);
  if (neededRow && row != neededRow)
    return kernel.emitOpError() << "has the row [" << toList(row)
                                << "], but needs [" << toList(neededRow) << "]";
  if (tile && !llvm::all_of(pick(*schedule.tile, row), isZeroInteger))
    return kernel.emitOpError("has a tile that cuts its row; write 0 there");
  if (schedule.jam && schedule.jam->count > 1 &&
      (hasAxis(row, schedule.jam->axis) ||
       schedule.jam->axis + 1 == kernel.getRank()))
    return kernel.emitOpError("cannot jam its row, or its last axis");
  if (failed(verifyLayout(kernel, schedule.layout, row, schedule.skewed)))
    return failure();
  return verifyOrdered(kernel, schedule, row);
}

Schedule getSchedule(FusedOp kernel) {
  ScheduleAttr given = getScheduleAttr(kernel);
  if (!given)
    return {};
  Schedule schedule{.lanes = given.getLanes(), .vectors = given.getVectors()};
  if (given.getRow())
    schedule.row = toAxes(given.getRow());
  if (given.getTile())
    schedule.tile = normalize(getMixedValues(
        given.getTile(), kernel.getDynamicTile().getAsOperandRange(),
        kernel.getContext()));
  if (given.getJam()) {
    schedule.jam = Jam();
    for (auto [axis, count] : llvm::enumerate(given.getJam().asArrayRef()))
      if (count > 1)
        schedule.jam = {static_cast<int64_t>(axis), count};
  }
  if (given.getHeld())
    schedule.held = given.getHeld().getValue();
  schedule.shared = given.getShared().value_or(0);
  schedule.skewed = given.getSkewed() && given.getSkewed().getValue();
  schedule.prefetch = given.getPrefetch() && given.getPrefetch().getValue();
  schedule.resident = given.getResident().value_or(0);
  schedule.layout = unpackLayout(given.getLayout(),
                                 kernel.getDynamicTile().getAsOperandRange());
  return schedule;
}

void setSchedule(FusedOp kernel, const Schedule &schedule) {
  Builder builder(kernel);
  auto [extents, values] =
      decomposeMixedValues(schedule.tile.value_or(Shape()));
  SmallVector<int64_t> counts(kernel.getRank(), 1);
  if (schedule.jam && schedule.jam->count > 1)
    counts[schedule.jam->axis] = schedule.jam->count;
  auto listIf = [&](bool isDecided, ArrayRef<int64_t> list) {
    return isDecided ? builder.getDenseI64ArrayAttr(list) : nullptr;
  };
  auto unlessZero = [](int64_t count) {
    return count ? std::optional(count) : std::nullopt;
  };
  SmallVector<SplitAttr> layout =
      packLayout(schedule.layout, values, kernel.getContext());
  kernel.getDynamicTile().assign(values);
  kernel->setAttr(
      scheduleAttrName,
      builder.getAttr<ScheduleAttr>(
          listIf(schedule.row.has_value(), toList(schedule.row.value_or(0))),
          listIf(schedule.tile.has_value(), extents),
          listIf(schedule.jam.has_value(), counts), schedule.lanes,
          schedule.vectors,
          schedule.held ? builder.getBoolAttr(*schedule.held) : nullptr,
          unlessZero(schedule.shared),
          schedule.skewed ? builder.getBoolAttr(true) : nullptr,
          schedule.prefetch ? builder.getBoolAttr(true) : nullptr,
          unlessZero(schedule.resident), layout));
}

Shape getChunkBounds(FusedOp kernel, const Schedule &schedule) {
  Shape bounds = kernel.getSizes();
  for (auto [bound, extent] :
       llvm::zip(bounds, schedule.tile.value_or(Shape())))
    if (!isZeroInteger(extent) &&
        getConstantIntValue(extent).value_or(0) <
            getConstantIntValue(bound).value_or(INT64_MAX))
      bound = extent;
  return bounds;
}

} // namespace pw::kernel

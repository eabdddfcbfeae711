#include "passes/Lowering/Notes.h"

#include "dialects/kernel/Figures.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// For each set of axes along which some accesses vary, counts the bytes that
/// those accesses read or write at one point.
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

/// Evaluates a size for the example arguments that are recorded on its
/// function. Returns null if there are none, or if the size does not follow
/// from them.
Attribute evaluate(Size size, DenseMap<Value, Attribute> &known) {
  auto value = dyn_cast<Value>(size);
  if (!value)
    return cast<Attribute>(size);
  if (known.contains(value))
    return known.at(value);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *owner = argument.getOwner()->getParentOp();
    auto example = owner->getAttrOfType<DenseI64ArrayAttr>(exampleAttrName);
    int64_t fromEnd =
        argument.getOwner()->getNumArguments() - argument.getArgNumber();
    if (!example || fromEnd > example.size() || !value.getType().isIndex())
      return {};
    return Builder(owner).getIndexAttr(example[example.size() - fromEnd]);
  }
  Operation *op = value.getDefiningOp();
  if (!isa<arith::ArithDialect>(op->getDialect()))
    return {};
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value x) { return evaluate(x, known); });
  SmallVector<OpFoldResult> folded;
  if (llvm::is_contained(operands, Attribute()))
    return known[value] = {};
  // On a copy, since a folder may change its op.
  OwningOpRef<Operation *> copy = op->clone();
  (void)copy.get()->fold(operands, folded);
  Attribute result = folded.size() == 1 ? evaluate(folded[0], known) : nullptr;
  return known[value] = result;
}

std::optional<int64_t> findNumber(Size size) {
  if (std::optional<int64_t> number = getConstantIntValue(size))
    return number;
  auto function =
      cast<Value>(size).getParentRegion()->getParentOfType<func::FuncOp>();
  if (!function || !function->hasAttr(exampleAttrName))
    return std::nullopt;
  DenseMap<Value, Attribute> known;
  Attribute number = evaluate(size, known);
  return number ? getConstantIntValue(number) : std::nullopt;
}

/// Counts the kernel's arithmetic in operations on 32 bits, so that one on 64
/// bits counts twice. Returns nothing unless the sizes are known.
std::optional<double> countOperations(FusedOp fused) {
  Variation variation(fused);
  SmallVector<Size> shape = fused.getSizes();
  double total = 0;
  for (Operation &op : *fused.getBody()) {
    if (isa<AccessOpInterface, arith::ConstantOp, arith::BitcastOp>(op))
      continue;
    SmallVector<Size> factors =
        pick(shape, isa<ReduceOp>(op) ? variation.of(op.getOperand(0))
                                      : variation.of(&op));
    if (auto dot = dyn_cast<DotOp>(op))
      factors.push_back(dot.getLength());
    double count = llvm::any_of(op.getResultTypes(),
                                [](Type type) {
                                  return type.isF64() || type.isInteger(64);
                                })
                       ? 2
                       : 1;
    for (Size factor : factors) {
      std::optional<int64_t> number = findNumber(factor);
      if (!number)
        return std::nullopt;
      count *= static_cast<double>(*number);
    }
    total += count;
  }
  return total;
}

/// Counts the bytes that the matrix products read, if they read each element
/// once.
Size countFiberBytes(FusedOp fused, Sizes &sizes) {
  Size total = sizes.constant(0);
  for (auto dot : fused.getOps<DotOp>()) {
    for (Value operand : {dot.getLhs(), dot.getRhs()}) {
      auto fiber = operand.getDefiningOp<FiberOp>();
      Shape factors = pick(fused.getSizes(), getAxes(fiber.getPosition()));
      factors.push_back(getAsOpFoldResult(dot.getLength()));
      factors.push_back(
          sizes.constant(getByteWidth(fiber.getBuffer().getType())));
      total = sizes.add(total, sizes.product(factors));
    }
  }
  return total;
}

} // namespace

std::string formatShape(ArrayRef<Size> shape) {
  auto format = [](Size size) {
    std::optional<int64_t> known = findNumber(size);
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
  std::optional<int64_t> bytes = findNumber(
      sizes.add(countTraffic(fused, sizes), countFiberBytes(fused, sizes)));
  if (bytes && fused->getParentOfType<func::FuncOp>()->hasAttr(exampleAttrName))
    if (std::optional<double> operations = countOperations(fused))
      successor->setAttr(workAttrName,
                         Builder(fused).getDenseF64ArrayAttr(
                             {static_cast<double>(*bytes), *operations}));
  if (bytes)
    addNote(successor, "moves " + Twine(*bytes) + " bytes");
  else
    addNote(successor,
            "moves " +
                Twine(countBytes(fused).lookup(firstAxes(fused.getRank()))) +
                " bytes for each point, besides what is broadcast" +
                (fused.getOps<DotOp>().empty() ? ""
                                               : " or multiplied as a matrix"));
  if (auto notes =
          dyn_cast_or_null<ArrayAttr>(fused->removeAttr(notesAttrName)))
    for (StringRef note : notes.getAsValueRange<StringAttr>())
      addNote(successor, note);
}

} // namespace pw::kernel

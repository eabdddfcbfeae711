#include "passes/GPU/HalfParts.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "pw/product_form.h"

using namespace mlir;
using namespace pw::kernel;
using arith::CmpFPredicate;

namespace pw::gpu {
namespace {

constexpr int64_t partCount = 3;
/// The small products are at most 2⁻⁶ of the whole, so their accumulators may
/// take many more terms for the same error.
constexpr int64_t smallBlock = int64_t{32} * PW_PRODUCT_TERMS;
/// From this magnitude on, each part of a value is a normal number or 0. Below
/// it, the parts may lose 2⁻²³ of it.
constexpr double leastExact = 0x1p-103;
/// A sum of magnitudes below this cannot overflow on the way.
constexpr double mostSafe = 0x1p126;
constexpr int64_t repairThreads = 256;

Value getF32(ImplicitLocOpBuilder &builder, double number) {
  return arith::ConstantOp::create(
      builder, builder.getFloatAttr(builder.getF32Type(), number));
}

/// The first part is cut off and not rounded, so that it cannot overflow.
std::array<Value, partCount> splitValue(ImplicitLocOpBuilder &builder,
                                        Value x) {
  Type word = builder.getI32Type(), bits = builder.getI16Type();
  Value whole = arith::BitcastOp::create(builder, word, x);
  Value high = arith::AndIOp::create(
      builder, whole, arith::ConstantIntOp::create(builder, word, -0x10000));
  Value rest = arith::SubFOp::create(
      builder, x, arith::BitcastOp::create(builder, x.getType(), high));
  Value middle = arith::TruncFOp::create(builder, builder.getBF16Type(), rest);
  Value low = arith::SubFOp::create(
      builder, rest, arith::ExtFOp::create(builder, x.getType(), middle));
  auto takeUpperHalf = [&](Value value) -> Value {
    return arith::TruncIOp::create(
        builder, bits,
        arith::ShRUIOp::create(
            builder, value, arith::ConstantIntOp::create(builder, word, 16)));
  };
  return {takeUpperHalf(whole), arith::BitcastOp::create(builder, bits, middle),
          takeUpperHalf(arith::BitcastOp::create(builder, word, low))};
}

/// An operand as its parts, and a buffer with its largest magnitude and its
/// least other than 0.
struct Operand {
  Matrices source, parts;
  Value extremes;
};

Operand splitOperand(LibraryWriter &writer, const Matrices &source,
                     const Shape &padded, bool isLowFirst) {
  Sizes &sizes = writer.sizes;
  Location loc = writer.builder.getLoc();
  Shape all = padded;
  all[2] = sizes.multiply(all[2], sizes.constant(partCount));
  Matrices parts = writer.allocateMatrices(writer.builder.getI16Type(), all,
                                           source.getInnerAxis());
  Value extremes =
      writer.allocate(writer.builder.getF32Type(), sizes.constant(2));
  auto split = FusedOp::create(writer.builder, source.shape);
  addNote(split, "separate because it splits an operand into three of bf16");
  auto inside = ImplicitLocOpBuilder::atBlockEnd(loc, split.getBody());
  Value x = createAccess<LoadOp>(inside, loc, source.position, source.buffer);
  for (auto [number, value] : llvm::enumerate(splitValue(inside, x))) {
    auto place = static_cast<int64_t>(isLowFirst ? 2 - number : number);
    Matrices part{parts.buffer, padded, parts.position};
    part.position.offset = sizes.product(
        {sizes.constant(place), padded[2], parts.position.strides[2]});
    createAccess<StoreOp>(inside, loc, part.position, value, part.buffer);
    writer.clearMargins(part, source.shape);
  }
  auto keep = [&](Combiner combiner, Value value, int64_t place) {
    Value extreme = ReduceOp::create(inside, combiner, value,
                                     toList(firstAxes(3)), ArrayRef<int64_t>());
    createAccess<StoreOp>(inside, loc,
                          {sizes.constant(place), Shape(3, sizes.constant(0))},
                          extreme, extremes);
  };
  Value magnitude = math::AbsFOp::create(inside, x);
  keep(Combiner::max, magnitude, 0);
  Value isZero =
      arith::CmpFOp::create(inside, CmpFPredicate::OEQ, x, getF32(inside, 0));
  keep(Combiner::min,
       arith::SelectOp::create(inside, isZero, getF32(inside, 1), magnitude),
       1);
  return {source, parts, extremes};
}

/// Writes the kernel that computes doubtful results again.
class Repair {
public:
  Repair(LibraryWriter &writer, const Operand &lhs, const Operand &rhs)
      : builder(writer.builder), at(builder, builder.getLoc()), lhs(lhs),
        rhs(rhs), blocks(writer.costs.target.wantedBlocks) {}

  void write(const Destination &to) {
    Size rows = lhs.source.shape[1], columns = rhs.source.shape[1],
         results = at.product({lhs.source.shape[0], rows, columns});
    Value one = at.value(at.constant(1)),
          threads = at.value(at.constant(repairThreads)),
          grid = at.value(
              at.min(at.ceilDivide(results, at.constant(repairThreads)),
                     at.constant(blocks)));
    auto launch =
        mlir::gpu::LaunchOp::create(builder, grid, one, one, threads, one, one);
    launch->setAttr(maxThreadsAttrName,
                    builder.getI64IntegerAttr(repairThreads));
    addNote(launch, "computes the results of a product again that extreme "
                    "values may have spoilt");
    builder.setInsertionPointToEnd(&launch.getBody().front());
    builder.setInsertionPoint(mlir::gpu::TerminatorOp::create(builder));
    auto [floor, isNeeded] = judgeOperands();
    Value rarely =
        arith::ConstantOp::create(builder, builder.getBoolAttr(false));
    enterIf(LLVM::ExpectOp::create(builder, isNeeded, rarely));

    Value first = at.value(at.add(at.multiply(launch.getBlockIds().x, threads),
                                  launch.getThreadIds().x)),
          end = at.value(results),
          step = at.value(at.constant(blocks * repairThreads));
    auto loop = scf::ForOp::create(builder, first, end, step);
    builder.setInsertionPointToStart(loop.getBody());
    Size column = at.modulo(loop.getInductionVar(), columns),
         line = at.divide(loop.getInductionVar(), columns),
         row = at.modulo(line, rows), item = at.divide(line, rows);
    line = at.add(at.multiply(item, lhs.parts.shape[1]), row);
    Value place = at.value(at.add(
        at.add(to.offset, at.multiply(line, rhs.parts.shape[1])), column));
    Value found = math::AbsFOp::create(
        builder, memref::LoadOp::create(builder, to.buffer, place));
    enterIf(
        either(compare(CmpFPredicate::ULT, found, floor),
               compare(CmpFPredicate::OEQ, found, getF32(builder, HUGE_VAL))));
    memref::StoreOp::create(builder, sumTerms(item, row, column), to.buffer,
                            place);
  }

private:
  Value compare(CmpFPredicate predicate, Value a, Value b) {
    return arith::CmpFOp::create(builder, predicate, a, b);
  }
  Value either(Value a, Value b) { return arith::OrIOp::create(builder, a, b); }
  Value times(Value a, Value b) { return arith::MulFOp::create(builder, a, b); }
  void enterIf(Value condition) {
    builder.setInsertionPoint(
        scf::IfOp::create(builder, condition, false).thenYield());
  }

  /// Gives the magnitude below which a result may have lost digits, and whether
  /// any result can be wrong.
  std::pair<Value, Value> judgeOperands() {
    auto read = [&](const Operand &operand, int64_t place) -> Value {
      return memref::LoadOp::create(builder, operand.extremes,
                                    at.value(at.constant(place)));
    };
    Value terms = arith::SIToFPOp::create(
        builder, builder.getF32Type(),
        arith::IndexCastOp::create(builder, builder.getI64Type(),
                                   at.value(lhs.source.shape[2])));
    Value zero = getF32(builder, 0), least = getF32(builder, leastExact);
    auto getLoss = [&](const Operand &own, const Operand &other) -> Value {
      Value isTiny = compare(CmpFPredicate::ULT, read(own, 1), least);
      return arith::SelectOp::create(
          builder, isTiny, times(read(other, 0), times(least, terms)), zero);
    };
    Value leftLoss = getLoss(lhs, rhs),
          floor = arith::AddFOp::create(builder, leftLoss, getLoss(rhs, lhs));
    Value leftMost = read(lhs, 0),
          most = times(times(leftMost, read(rhs, 0)), terms);
    Value mayOverflow =
        compare(CmpFPredicate::UGE, most, getF32(builder, mostSafe));
    return {floor,
            either(mayOverflow, compare(CmpFPredicate::UNE, floor, zero))};
  }

  /// It stops at a NaN, so that operands full of those take no longer.
  Value sumTerms(Size item, Size row, Size column) {
    Type wide = builder.getF64Type();
    auto read = [&](const Matrices &from, Size line, Value term) -> Value {
      Size place = from.position.offset;
      for (auto [index, stride] :
           llvm::zip(Shape{item, line, term}, from.position.strides))
        place = at.add(place, at.multiply(index, stride));
      Value x = memref::LoadOp::create(builder, from.buffer, at.value(place));
      return arith::ExtFOp::create(builder, wide, x);
    };
    SmallVector<Value> start{
        at.value(at.constant(0)),
        arith::ConstantOp::create(builder, builder.getZeroAttr(wide))};
    auto later = [](OpBuilder &, Location, ValueRange) {};
    auto loop =
        scf::WhileOp::create(builder, TypeRange(start), start, later, later);
    builder.setInsertionPointToEnd(loop.getBeforeBody());
    ValueRange now = loop.getBeforeArguments();
    Value hasTerm =
        at.compare(arith::CmpIPredicate::slt, now[0], lhs.source.shape[2]);
    Value goesOn = arith::AndIOp::create(
        builder, hasTerm, compare(CmpFPredicate::ORD, now[1], now[1]));
    scf::ConditionOp::create(builder, goesOn, now);
    builder.setInsertionPointToEnd(loop.getAfterBody());
    now = loop.getAfterArguments();
    Value a = read(lhs.source, row, now[0]),
          b = read(rhs.source, column, now[0]),
          sum = math::FmaOp::create(builder, a, b, now[1]),
          next = at.value(at.add(now[0], at.constant(1)));
    scf::YieldOp::create(builder, ValueRange{next, sum});
    builder.setInsertionPointAfter(loop);
    return arith::TruncFOp::create(builder, builder.getF32Type(),
                                   loop.getResult(1));
  }

  ImplicitLocOpBuilder builder;
  Sizes at;
  const Operand &lhs, &rhs;
  int64_t blocks;
};

} // namespace

bool gainsFromHalfParts(const Matrices &lhs, const Matrices &rhs,
                        const TimeModel &costs) {
  ProductSizes product(lhs, rhs);
  // Two kernels read a factor as f32 and write it as three halves, and two look
  // for results to repair.
  double time = getCopyTime(costs, 10 * product.factors, 4);
  for (int64_t parts = 1; parts <= partCount; ++parts)
    time += product.getTime(costs, 2, parts,
                            parts > 1 ? smallBlock : PW_PRODUCT_TERMS,
                            parts < partCount);
  return time < 0.9 * product.getTime(costs, 4, 1, PW_PRODUCT_TERMS);
}

void multiplyHalfParts(LibraryWriter &writer, const Matrices &lhs,
                       const Matrices &rhs, const std::array<Shape, 2> &padded,
                       const Destination &to) {
  Sizes &sizes = writer.sizes;
  Operand left = splitOperand(writer, lhs, padded[0], true),
          right = splitOperand(writer, rhs, padded[1], false);
  Size terms = padded[0][2];
  // The smallest products come first.
  for (int64_t skipped : llvm::seq(partCount)) {
    Matrices a = left.parts, b = right.parts;
    a.position.offset =
        sizes.product({sizes.constant(skipped), terms, a.position.strides[2]});
    a.shape[2] = b.shape[2] =
        sizes.multiply(terms, sizes.constant(partCount - skipped));
    writer.multiply(writer.builder.getBF16Type(), a, b,
                    {to.buffer, to.offset, skipped > 0},
                    skipped + 1 < partCount ? smallBlock : PW_PRODUCT_TERMS);
  }
  Repair(writer, left, right).write(to);
}

} // namespace pw::gpu

#include "passes/Chains/MatrixUnit.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "passes/Chains/Parts.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

using Registers = MatrixUnit::Registers;

constexpr int64_t stepsInPanel = panelWidth / stepTerms;
/// Of a thread, for 16 rows by 16 terms of halves.
constexpr int64_t operandRegisters = 4;

/// Such as `{$3, $4, $5}`.
std::string listOperands(int64_t first, int64_t count) {
  return "{" +
         llvm::join(llvm::map_range(llvm::seq(first, first + count),
                                    [](int64_t number) {
                                      return "$" + std::to_string(number);
                                    }),
                    ", ") +
         "}";
}

} // namespace

Registers MatrixUnit::multiply(TileDotOp dot, Word stage) {
  auto lhs = tiling.getTiles(dot.getLhs(), dot.getWidth()),
       rhs = tiling.getTiles(dot.getRhs(), dot.getWidth());
  Sum sum{{}, dot.getElement(), tiling.columns, {}, {}};
  // The order is the dot's own, whichever operand is kept, so its bits are too.
  for (auto [i, j] : listPartProducts(lhs.size())) {
    auto [kept, streamed] =
        lhs[i].isKept ? std::pair(lhs[i], rhs[j]) : std::pair(rhs[j], lhs[i]);
    for (int64_t step : llvm::seq(countSteps(kept.width))) {
      int64_t panel = step / stepsInPanel * panelRowBytes;
      sum.steps.push_back({kept.offset + panel * keptRows,
                           streamed.offset + panel * tiling.columns,
                           step % stepsInPanel});
    }
  }
  return run(sum, stage);
}

Registers MatrixUnit::pack(TileProductOp product, ValueRange fragment) {
  size_t parts = product.getFibers().size(), pairs = fragment.size() / 2;
  Registers packed(parts * pairs);
  auto type = VectorType::get(2, product.getElement());
  for (size_t pair : llvm::seq(pairs)) {
    Value low = fragment[2 * pair], high = fragment[2 * pair + 1];
    if (parts == 1) {
      Value halves = product.getElement().isF16()
                         ? Value(NVVM::ConvertF32x2ToF16x2Op::create(
                               builder, type, high, low, Value(),
                               NVVM::FPRoundingMode::RN))
                         : NVVM::ConvertF32x2ToBF16x2Op::create(
                               builder, type, high, low, Value(),
                               NVVM::FPRoundingMode::RN);
      packed[pair] =
          LLVM::BitcastOp::create(builder, builder.getI32Type(), halves);
      continue;
    }
    std::array<Value, 3> lows = splitInThree(builder, low),
                         highs = splitInThree(builder, high);
    // The upper two bytes of each.
    for (size_t part : llvm::seq(parts))
      packed[part * pairs + pair] = NVVM::PermuteOp::create(
          builder, builder.getI32Type(), lows[part], highs[part],
          Word(builder, 0x7632), NVVM::PermuteMode::DEFAULT);
  }
  return packed;
}

Registers MatrixUnit::accumulate(TileProductOp product, ValueRange packed,
                                 Word stage, Registers totals) {
  auto tiles = tiling.getTiles(product.getFibers(), product.getWidth());
  // Tensor cores truncate their sums, so a product of f32 adds each tile
  // itself.
  bool isSplit = tiles.size() > 1;
  int64_t steps = tiling.columns / stepTerms, width = 2 * std::ssize(totals),
          piece = isSplit ? panelWidth : 2 * panelWidth;
  for (int64_t first = 0; first < width; first += piece) {
    int64_t columns = std::min(piece, width - first);
    MutableArrayRef<Value> own =
        MutableArrayRef(totals).slice(first / 2, columns / 2);
    Sum sum{{},
            product.getElement(),
            columns,
            packed,
            isSplit ? ValueRange() : ValueRange(own)};
    for (auto [i, j] : listPartProducts(tiles.size()))
      for (int64_t step : llvm::seq(steps))
        sum.steps.push_back(
            {(i * steps + step) * operandRegisters,
             tiles[j].offset +
                 first / panelWidth * tiling.columns * panelRowBytes,
             step});
    Registers results = run(sum, stage);
    for (auto [total, result] : llvm::zip(own, results)) {
      if (result.getType() != total.getType())
        result = arith::ExtFOp::create(builder, total.getType(), result);
      total = isSplit ? arith::AddFOp::create(builder, total, result) : result;
    }
  }
  return totals;
}

Registers MatrixUnit::unpack(Value structure) {
  return llvm::map_to_vector(
      llvm::seq<int64_t>(std::ssize(
          cast<LLVM::LLVMStructType>(structure.getType()).getBody())),
      [&](int64_t number) -> Value {
        return LLVM::ExtractValueOp::create(builder, structure, number);
      });
}

//===----------------------------------------------------------------------===//
// mma.sync
//===----------------------------------------------------------------------===//

/// Four matrices of 8 by 8 halves. Each lane gives the place of one row.
Registers MatrixUnit::loadMatrices(Word offset, bool isTransposed) {
  auto type = LLVM::LLVMStructType::getLiteral(
      builder.getContext(), SmallVector<Type>(4, builder.getI32Type()));
  return unpack(NVVM::LdMatrixOp::create(
      builder, type, shared.getPointer(offset), 4u,
      isTransposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      builder.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
      NVVM::LdStMatrixEltType::B16));
}

Registers MatrixUnit::runInWarp(const Sum &sum, Word stage) {
  Registers totals(sum.totals);
  totals.resize(sum.columns / 2,
                arith::ConstantOp::create(builder, builder.getF32FloatAttr(0)));
  auto type = LLVM::LLVMStructType::getLiteral(
      builder.getContext(), SmallVector<Type>(4, builder.getF32Type()));
  NVVM::MMATypes half =
      sum.half.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  auto asOperands = [&](ValueRange words) {
    return llvm::map_to_vector(words, [&](Value word) -> Value {
      return sum.half.isF16() ? LLVM::BitcastOp::create(
                                    builder, VectorType::get(2, sum.half), word)
                              : word;
    });
  };
  Word lane = thread % 32, start = shared.getStart(stage);
  bool isDot = sum.packed.empty();
  for (Step step : sum.steps) {
    Registers left = asOperands(
        isDot ? loadMatrices(SharedTiles::locate(thread / 32 * 16 + lane % 16,
                                                 lane / 16 + 2 * step.number) +
                                 step.left,
                             false)
              : Registers(sum.packed.slice(step.left, operandRegisters)));
    // Sixteen columns of the result at a time.
    for (int64_t group : llvm::seq(sum.columns / 16)) {
      Word place =
          isDot ? SharedTiles::locate(lane % 8 + lane / 16 * 8,
                                      lane / 8 % 2 + 2 * step.number)
                : SharedTiles::locate(lane % 16,
                                      lane / 16 + 2 * (group % stepsInPanel));
      int64_t rows =
          isDot ? 16 * group
                : 16 * step.number + group / stepsInPanel * tiling.columns;
      Registers right = asOperands(loadMatrices(
          start + place + (step.right + rows * panelRowBytes), !isDot));
      for (int64_t side : {0, 1}) {
        MutableArrayRef<Value> own =
            MutableArrayRef(totals).slice(8 * group + 4 * side, 4);
        llvm::copy(unpack(NVVM::MmaOp::create(
                       builder, type, left, ArrayRef(right).slice(2 * side, 2),
                       own, ArrayRef<int64_t>{16, 8, 16}, std::nullopt,
                       std::nullopt, std::array{half, half},
                       std::array{NVVM::MMALayout::row, NVVM::MMALayout::col})),
                   own.begin());
      }
    }
  }
  return totals;
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

/// A descriptor counts in chunks. It has the address, the distance between
/// panels, the distance between groups of eight rows, and the kind of swizzle.
Value MatrixUnit::describe(Word offset, int64_t panelBytes) {
  constexpr int64_t addressSpace = 1 << 18, swizzleOf128 = int64_t{1} << 62;
  Word address(builder, LLVM::PtrToIntOp::create(builder, builder.getI32Type(),
                                                 shared.getPointer(offset)));
  return arith::OrIOp::create(
      builder,
      arith::ExtUIOp::create(builder, builder.getI64Type(),
                             address % addressSpace / chunkBytes),
      arith::ConstantIntOp::create(builder,
                                   panelBytes / chunkBytes << 16 |
                                       8 * panelRowBytes / chunkBytes << 32 |
                                       swizzleOf128,
                                   64));
}

/// NVVM's own op cannot take its left operand from registers. The whole sum is
/// one statement, from the fence to the wait. If anything touched its registers
/// in between, ptxas would run the steps one at a time.
Registers MatrixUnit::runInWarpGroup(const Sum &sum, Word stage) {
  bool isDot = sum.packed.empty();
  int64_t count = sum.columns / 2;
  // The results come first, then these, then the registers that the results
  // start from.
  Registers operands{
      describe(shared.getStart(stage),
               isDot ? chunkBytes : tiling.columns * panelRowBytes)};
  if (isDot)
    operands.push_back(describe(Word(builder, int64_t{0}), chunkBytes));
  SmallVector<std::string> constraints(count, "=f");
  constraints.append(operands.size(), "l");
  constraints.append(sum.packed.size(), "r");
  llvm::append_range(operands, sum.packed);
  for (auto [number, total] : llvm::enumerate(sum.totals)) {
    operands.push_back(total);
    constraints.push_back(std::to_string(number));
  }
  constraints.emplace_back("~{memory}");

  std::string text = "{\n.reg .b64 a, b;\nwgmma.fence.sync.aligned;\n";
  for (auto [number, step] : llvm::enumerate(sum.steps)) {
    // A dot moves along the rows of its panels. A product reads its right
    // operand transposed, and moves down them.
    int64_t ahead = step.number * stepTerms * (isDot ? 2 : panelRowBytes);
    if (isDot)
      text += llvm::formatv("add.s64 a, ${0}, {1};\n", count + 1,
                            (step.left + ahead) / chunkBytes);
    text += llvm::formatv("add.s64 b, ${0}, {1};\n", count,
                          (step.right + ahead) / chunkBytes);
    text += llvm::formatv(
        "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, b, {4}, "
        "1, 1, {5};\n",
        sum.columns, sum.half.isF16() ? "f16" : "bf16", listOperands(0, count),
        isDot ? "a" : listOperands(count + 1 + step.left, operandRegisters),
        int{number || !sum.totals.empty()}, isDot ? "0, 0" : "1");
  }
  text +=
      "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n}";
  auto type = LLVM::LLVMStructType::getLiteral(
      builder.getContext(), SmallVector<Type>(count, builder.getF32Type()));
  auto statement = LLVM::InlineAsmOp::create(
      builder, type, operands, text, llvm::join(constraints, ","), true, false,
      LLVM::TailCallKind::None, {}, {});
  return unpack(statement.getRes());
}

} // namespace pw::chains

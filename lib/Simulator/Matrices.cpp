// The tensor cores' instructions, in the layouts of NVIDIA's PTX manual. Each
// takes 16 terms of halves, and adds them to sums in f32.

#include "lib/Simulator/Execution.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallBitVector.h"

#include <cmath>
#include <cstring>

using namespace llvm;

namespace pw::simulator {
namespace {

constexpr size_t terms = 16, warpRows = 16, maxColumns = 256;

/// Eight halves, which is what one access to a matrix takes.
using Chunk = std::array<uint16_t, 8>;
/// A row of the left operand, or a column of the right one.
using Line = std::array<double, terms>;

bool loadChunk(Execution &execution, uint32_t offset, Use use, Chunk &chunk) {
  std::byte *data = execution.accessShared(offset, sizeof chunk, use);
  if (data)
    std::memcpy(chunk.data(), data, sizeof chunk);
  return data;
}

/// Lanes 8m to 8m + 7 give the rows of matrix m. A lane gets two neighbours in
/// row lane / 4, or in that column.
void loadMatrices(Execution &execution, size_t count, bool isTransposed) {
  std::array<Chunk, warpSize> rows;
  for (size_t lane : seq(8 * count))
    if (!loadChunk(execution, execution.read(count, lane), Use::Read,
                   rows[lane]))
      return;
  for (size_t matrix : seq(count))
    for (size_t lane : seq(warpSize)) {
      auto get = [&](size_t place) -> uint32_t {
        return isTransposed ? rows[8 * matrix + place][lane / 4]
                            : rows[8 * matrix + lane / 4][place];
      };
      execution.write(matrix, lane,
                      get(lane % 4 * 2) | get(lane % 4 * 2 + 1) << 16);
    }
}

struct Product {
  double widen(uint16_t half) const {
    return isBfloat ? std::bit_cast<float>(uint32_t{half} << 16)
                    : static_cast<float>(std::bit_cast<_Float16>(half));
  }

  /// A register holds terms 2 (lane % 4) and the next, from `first` on.
  void unpack(uint64_t pair, size_t lane, size_t first, Line &line) const {
    line[first + lane % 4 * 2] = widen(pair);
    line[first + lane % 4 * 2 + 1] = widen(pair >> 16);
  }

  /// Each warp has 16 rows, in four registers.
  void readLeft(const Execution &execution, size_t operand,
                MutableArrayRef<Line> rows) const {
    for (size_t lane : seq(execution.threads.size()))
      for (size_t part : seq(4))
        unpack(execution.read(operand + part, lane), lane, part / 2 * 8,
               rows[getRow(lane) + part % 2 * 8]);
  }

  static size_t getRow(size_t lane) {
    return lane / warpSize * warpRows + lane % warpSize / 4;
  }

  /// The tensor cores cut their sums off, so errors do not cancel.
  static float truncate(double sum) {
    auto rounded = static_cast<float>(sum);
    return std::isfinite(rounded) && std::abs(rounded) > std::abs(sum)
               ? std::bit_cast<float>(std::bit_cast<uint32_t>(rounded) - 1)
               : rounded;
  }

  /// The results are the first operands, and the sums so far start at `sums`.
  void multiply(Execution &execution, ArrayRef<Line> rows,
                ArrayRef<Line> columns, std::optional<size_t> sums,
                double sign = 1) const {
    for (size_t lane : seq(execution.threads.size()))
      for (size_t element : seq(columns.size() / 2)) {
        const Line &row = rows[getRow(lane) + element / 2 % 2 * 8],
                   &column =
                       columns[element / 4 * 8 + lane % 4 * 2 + element % 2];
        std::array<double, 4> parts{};
        for (size_t term = 0; term < terms; term += parts.size())
          for (size_t part = 0; part < parts.size(); ++part)
            parts[part] += row[term + part] * column[term + part];
        double sum = sign * ((parts[0] + parts[2]) + (parts[1] + parts[3]));
        if (sums)
          sum += execution.readAs<float>(*sums + element, lane);
        execution.write(element, lane, std::bit_cast<uint32_t>(truncate(sum)));
      }
  }

  /// mma.sync has 4 results, then 4 registers of rows, 2 of columns and 4 sums.
  void runInWarp(Execution &execution) const {
    std::array<Line, warpRows> rows;
    std::array<Line, 8> columns;
    readLeft(execution, 4, rows);
    for (size_t lane : seq(warpSize))
      for (size_t part : seq(2))
        unpack(execution.read(8 + part, lane), lane, part * 8,
               columns[lane / 4]);
    multiply(execution, rows, columns, 10);
  }

  /// Reads the lines that a descriptor points to. Transposed, their elements of
  /// one term are neighbours.
  bool loadLines(Execution &execution, uint64_t descriptor, bool isTransposed,
                 MutableArrayRef<Line> lines) const {
    auto getField = [&](int bit) -> uint32_t {
      return (descriptor >> bit & 0x3FFF) << 4;
    };
    uint32_t start = getField(0), leading = getField(16), stride = getField(32),
             rowBytes = std::array{16, 128, 64, 32}[descriptor >> 62],
             chunks = rowBytes / 16;
    if (descriptor & 0x3FFFC000'C000C000) {
      execution.block.report("gives wgmma a descriptor with a base offset, or "
                             "with a field that overflows");
      return false;
    }
    if (start / 128 % chunks) {
      execution.block.report(
          "gives wgmma a matrix that starts inside its swizzle's pattern");
      return false;
    }
    // A core matrix is 8 rows of one chunk. Without a swizzle, the two offsets
    // trade places for a transposed matrix.
    uint32_t nextTerms = chunks > 1 ? (isTransposed ? stride : 16) : leading;
    for (size_t group : seq(lines.size() / 8))
      for (size_t half : seq(2))
        for (uint32_t row : seq(8)) {
          uint32_t offset =
              start + row * rowBytes + half * nextTerms +
              (isTransposed && chunks > 1
                   ? group % chunks * 16 + group / chunks * leading
                   : group * stride);
          Chunk chunk;
          if (!loadChunk(execution, offset ^ (offset / 128 % chunks * 16),
                         Use::ProxyRead, chunk))
            return false;
          for (auto [place, element] : enumerate(chunk))
            (isTransposed ? lines[8 * group + place][8 * half + row]
                          : lines[8 * group + row][8 * half + place]) =
                widen(element);
        }
    return true;
  }

  /// wgmma has its sums, the left operand, the right one, whether it adds, the
  /// operands' signs, and for those in shared memory whether it transposes.
  void runInWarpgroup(Execution &execution, size_t columnCount,
                      bool isLeftShared) const {
    size_t left = columnCount / 2, right = left + (isLeftShared ? 1 : 4),
           end = execution.operation.operands.size();
    for (size_t operand : seq(isLeftShared ? left : right, end))
      for (size_t lane : seq(execution.threads.size()))
        if (execution.read(operand, lane) != execution.read(operand))
          return execution.block.report("gives wgmma a descriptor or a flag "
                                        "that differs in its warpgroup");
    std::array<Line, 4 * warpRows> rows;
    std::vector<Line> columns(columnCount);
    if (!isLeftShared)
      readLeft(execution, left, rows);
    else if (!loadLines(execution, execution.read(left),
                        execution.read(end - 2), rows))
      return;
    if (loadLines(execution, execution.read(right), execution.read(end - 1),
                  columns))
      multiply(execution, rows, columns,
               execution.read(right + 1) ? std::optional(0) : std::nullopt,
               execution.readAs<int32_t>(right + 2) *
                   execution.readAs<int32_t>(right + 3));
  }

  bool isBfloat;
};

std::optional<Product> consumeTypes(StringRef &opcode) {
  if (opcode.consume_front("f32.bf16.bf16"))
    return Product{true};
  if (opcode.consume_front("f32.f16.f16"))
    return Product{false};
  return std::nullopt;
}

constexpr StringLiteral wgmmaFence = "wgmma.fence.sync.aligned",
                        wgmmaCommit = "wgmma.commit_group.sync.aligned",
                        wgmmaWait = "wgmma.wait_group.sync.aligned",
                        wgmmaProduct = "wgmma.mma_async.sync.aligned.m64n";

/// Those after the sums, with the left operand in shared memory or registers.
constexpr size_t sharedOperands = 7, registerOperands = 9;

std::optional<Meaning> findWgmma(StringRef opcode, size_t operands) {
  // checkWgmmaOrder has seen to these, so a product can be done at once.
  if (((opcode == wgmmaFence || opcode == wgmmaCommit) && operands == 0) ||
      (opcode == wgmmaWait && operands == 1))
    return Meaning{Scope::Warpgroup, 0, [](Execution &) {}};
  size_t columns = 0;
  if (!opcode.consume_front(wgmmaProduct) ||
      opcode.consumeInteger(10, columns) || !opcode.consume_front("k16.") ||
      !columns || columns % 8 || columns > maxColumns)
    return std::nullopt;
  std::optional<Product> product = consumeTypes(opcode);
  size_t others = operands - columns / 2;
  if (!product || !opcode.empty() ||
      (others != sharedOperands && others != registerOperands))
    return std::nullopt;
  return Meaning{Scope::Warpgroup, columns / 2, [=](Execution &execution) {
                   product->runInWarpgroup(execution, columns,
                                           others == sharedOperands);
                 }};
}

} // namespace

std::optional<Meaning> findMatrixOperation(StringRef opcode, size_t operands) {
  if (opcode.consume_front("ldmatrix.sync.aligned.m8n8.x")) {
    size_t count = 0;
    bool isCounted = !opcode.consumeInteger(10, count),
         isTransposed = opcode.consume_front(".trans");
    if (!isCounted || !is_contained({1U, 2U, 4U}, count) ||
        opcode != ".shared.b16" || operands != count + 1)
      return std::nullopt;
    return Meaning{Scope::Warp, count, [=](Execution &execution) {
                     loadMatrices(execution, count, isTransposed);
                   }};
  }
  if (opcode.consume_front("mma.sync.aligned.m16n8k16.row.col.")) {
    std::optional<Product> product = consumeTypes(opcode);
    if (!product || opcode != ".f32" || operands != 14)
      return std::nullopt;
    return Meaning{Scope::Warp, 4, [=](Execution &execution) {
                     product->runInWarp(execution);
                   }};
  }
  return findWgmma(opcode, operands);
}

// The compiler may move or copy any register between two statements, so each
// must hold its products from their fence to their wait.
Error checkWgmmaOrder(const Statement &statement) {
  /// The last product that uses a register.
  struct Holder {
    const Operation *product = nullptr;
    int64_t group = -1;
    size_t operand = 0;
  };
  std::vector<Holder> holders(statement.registerCount);
  SmallBitVector isFenced(statement.registerCount);
  int64_t committed = 0, awaited = 0;
  for (const Operation &operation : statement.operations) {
    if (operation.opcode == wgmmaFence)
      isFenced.set();
    committed += operation.opcode == wgmmaCommit;
    if (operation.opcode == wgmmaWait)
      awaited = std::max<int64_t>(
          awaited, committed - operation.operands.front().constant);
    bool isProduct = StringRef(operation.opcode).starts_with(wgmmaProduct);
    size_t results = operation.meaning.resultCount;
    bool isLeftHeld = operation.operands.size() - results == registerOperands;
    size_t held = isProduct ? results + (isLeftHeld ? 4 : 0) : 0;
    for (auto [place, operand] : enumerate(operation.operands)) {
      if (!operand.number)
        continue;
      Holder &holder = holders[*operand.number];
      // Products of one shape may follow each other on the same sums.
      if (holder.group >= awaited &&
          (place < results ||
           holder.operand < holder.product->meaning.resultCount) &&
          (holder.product->opcode != operation.opcode ||
           holder.operand != place))
        return createStringError(
            operation.opcode +
            " uses a register of a wgmma, with no wait between");
      if (place < held && !isFenced[*operand.number])
        return createStringError(
            "a wgmma has no wgmma.fence since its registers were written");
      if (place < held)
        holder = {&operation, committed, place};
      else if (place < results)
        isFenced.reset(*operand.number);
    }
  }
  if (any_of(holders, [&](Holder holder) { return holder.group >= awaited; }))
    return createStringError("a statement ends with a wgmma that it has not "
                             "committed and waited for");
  return Error::success();
}

} // namespace pw::simulator

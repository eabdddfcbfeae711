// Merges functions that differ only in their constants. Long programs repeat
// themselves, in layers, in unrolled loops and in the same work on many arrays.
// LLVM takes most of the compile time, so it should see each function once.

#include "passes/CPU/Passes.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_MERGEFUNCTIONSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

using Words = std::vector<uint64_t>;

/// The bits of a constant that is one number, or a vector full of one.
std::optional<uint64_t> getBits(Operation *op) {
  auto constant = dyn_cast_or_null<arith::ConstantOp>(op);
  APInt bits;
  APFloat number(0.0);
  if (!constant)
    return std::nullopt;
  if (matchPattern(constant.getValue(), m_ConstantFloat(&number)))
    bits = number.bitcastToAPInt();
  else if (!matchPattern(constant.getValue(), m_ConstantInt(&bits)))
    return std::nullopt;
  return bits.tryZExtValue();
}

/// A function, taken apart into its numeric constants and the structure that
/// remains without them.
struct Outline {
  explicit Outline(func::FuncOp function) : function(function) {
    DenseMap<const void *, uint64_t> names;
    auto addName = [&](const void *item) {
      form.push_back(names.try_emplace(item, names.size()).first->second);
    };
    auto add = [&](auto item) {
      form.push_back(reinterpret_cast<uintptr_t>(item.getAsOpaquePointer()));
    };
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (getBits(op))
        return;
      add(op->getName());
      if (op != function) {
        add(op->getAttrDictionary());
        addName(op->getBlock());
      }
      form.push_back(op->getNumOperands());
      for (OpOperand &use : op->getOpOperands()) {
        add(use.get().getType());
        std::optional<uint64_t> bits = getBits(use.get().getDefiningOp());
        addName(bits ? nullptr : use.get().getAsOpaquePointer());
        if (bits) {
          numbers.push_back(*bits);
          uses.push_back(&use);
        }
      }
      auto define = [&](ValueRange values) {
        form.push_back(values.size());
        for (Value value : values) {
          add(value.getType());
          addName(value.getAsOpaquePointer());
        }
      };
      define(op->getResults());
      for (Block *successor : op->getSuccessors())
        addName(successor);
      for (Region &region : op->getRegions()) {
        form.push_back(region.getBlocks().size());
        for (Block &block : region) {
          addName(&block);
          define(block.getArguments());
        }
      }
    });
  }

  func::FuncOp function;
  Words form, numbers;
  /// Where each of `numbers` is used.
  std::vector<OpOperand *> uses;
};

Value fromBits(ImplicitLocOpBuilder &builder, Value bits, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (element.isIndex())
    bits = arith::IndexCastOp::create(builder, element, bits);
  else if (unsigned width = element.getIntOrFloatBitWidth(); width < 64)
    bits =
        arith::TruncIOp::create(builder, builder.getIntegerType(width), bits);
  if (element.isFloat())
    bits = arith::BitcastOp::create(builder, element, bits);
  return type == element ? bits
                         : vector::BroadcastOp::create(builder, type, bits);
}

/// Makes the first function stand for all of them. It reads the constants in
/// which they differ from a table, which has a row for each function, and a new
/// last argument gives the offset of the row. Returns the length of a row,
/// which is 0 if the functions do not differ.
int64_t tabulate(ArrayRef<Outline> alike, SymbolTable &symbols) {
  func::FuncOp function = alike.front().function;
  ImplicitLocOpBuilder builder(function.getLoc(), function.getContext());
  std::map<std::pair<const void *, Words>, Value> loaded;
  std::vector<Words> columns;
  memref::GetGlobalOp table;
  for (auto [position, use] : llvm::enumerate(alike.front().uses)) {
    // Offsets that keep their distance share a column, and then a register.
    Type type = use->get().getType();
    uint64_t first = type.isIndex() ? alike.front().numbers[position] : 0;
    Words column;
    for (const Outline &outline : alike)
      column.push_back(outline.numbers[position] - first);
    if (llvm::all_equal(column))
      continue;
    if (!table) {
      (void)function.insertArgument(function.getNumArguments(),
                                    builder.getIndexType(), nullptr,
                                    builder.getLoc());
      builder.setInsertionPointToStart(&function.front());
      table = memref::GetGlobalOp::create(
          builder, kernel::getBufferType(builder.getI64Type()), "");
    }
    Value &value = loaded[{type.getAsOpaquePointer(), column}];
    if (!value) {
      builder.setInsertionPoint(
          function.front().findAncestorOpInBlock(*use->getOwner()));
      Value index = builder.createOrFold<arith::AddIOp>(
          function.getArguments().back(),
          arith::ConstantIndexOp::create(builder, std::ssize(columns)));
      value = fromBits(builder, memref::LoadOp::create(builder, table, index),
                       type);
      columns.push_back(column);
    }
    builder.setInsertionPoint(use->getOwner());
    use->set(type.isIndex()
                 ? builder.createOrFold<arith::AddIOp>(value, use->get())
                 : value);
  }
  if (!table)
    return 0;

  Words rows;
  for (size_t row = 0; row < alike.size(); ++row)
    for (const Words &column : columns)
      rows.push_back(column[row]);
  auto type = MemRefType::get(std::ssize(rows), builder.getI64Type());
  builder.clearInsertionPoint();
  table.getResult().setType(type);
  table.setName(
      symbols
          .insert(memref::GlobalOp::create(
              builder, (function.getName() + ".numbers").str(),
              builder.getStringAttr("private"), type,
              DenseElementsAttr::get(
                  RankedTensorType::get(type.getShape(), type.getElementType()),
                  ArrayRef(rows)),
              true, nullptr))
          .getValue());
  return std::ssize(columns);
}

struct MergeFunctions : impl::MergeFunctionsPassBase<MergeFunctions> {
  void runOnOperation() override {
    // Most programs have no two functions of one length, and stop here.
    llvm::MapVector<int64_t, SmallVector<func::FuncOp>> byLength;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!function.isPrivate() || function.isDeclaration())
        continue;
      int64_t length = 0;
      function.walk(
          [&](Operation *op) { length += !isa<arith::ConstantOp>(op); });
      byLength[length].push_back(function);
    }
    byLength.remove_if([](auto &entry) { return entry.second.size() < 2; });
    if (byLength.empty())
      return markAllAnalysesPreserved();

    SymbolTableCollection tables;
    SymbolUserMap users(tables, getOperation());
    // All are compared before any changes, since one may call another.
    std::vector<std::vector<Outline>> classes;
    std::map<Words, size_t> classOf;
    for (ArrayRef<func::FuncOp> functions : llvm::make_second_range(byLength)) {
      for (func::FuncOp function : functions) {
        ArrayRef<Operation *> own = users.getUsers(function);
        if (!llvm::all_of(own, llvm::IsaPred<func::CallOp, func::ConstantOp>))
          continue;
        Outline outline(function);
        // Only a direct call can pass a row of the table.
        bool isExact = !function.getBody().hasOneBlock() ||
                       !llvm::all_of(own, llvm::IsaPred<func::CallOp>);
        outline.form.push_back(isExact);
        if (isExact)
          llvm::append_range(outline.form, outline.numbers);
        auto [entry, isNew] =
            classOf.try_emplace(std::move(outline.form), classes.size());
        (isNew ? classes.emplace_back() : classes[entry->second])
            .push_back(std::move(outline));
      }
    }

    SymbolTable &symbols = tables.getSymbolTable(getOperation());
    auto rowLengths =
        llvm::map_to_vector(classes, [&](ArrayRef<Outline> alike) {
          return tabulate(alike, symbols);
        });
    for (auto [alike, rowLength] : llvm::zip(classes, rowLengths))
      for (auto [row, outline] : llvm::enumerate(alike))
        for (Operation *user : users.getUsers(outline.function))
          redirect(user, alike.front().function, row, rowLength);
    for (ArrayRef<Outline> alike : classes)
      for (const Outline &outline : alike.drop_front())
        symbols.erase(outline.function);
  }

  static void redirect(Operation *user, func::FuncOp function, int64_t row,
                       int64_t rowLength) {
    auto call = dyn_cast<func::CallOp>(user);
    if (!call)
      return cast<func::ConstantOp>(user).setValue(function.getName());
    call.setCallee(function.getName());
    OpBuilder builder(call);
    if (rowLength)
      call.getOperandsMutable().append(Value(arith::ConstantIndexOp::create(
          builder, call.getLoc(), row * rowLength)));
  }
};

} // namespace
} // namespace pw

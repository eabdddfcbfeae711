// A kernel finds a bad index only while it runs, when it may already have
// overwritten an argument. So a program that stores results in place has a
// second, cheap one that looks at its indices first.

#include "lib/Driver/Program.h"

#include "dialects/pw/Ops.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"
#include "passes/Autodiff/Passes.h"
#include "passes/Transforms/Passes.h"

using namespace mlir;

namespace pw {
namespace {

class IndexCounter {
public:
  explicit IndexCounter(func::FuncOp entry)
      : entry(entry), builder(entry.front().getTerminator()) {}

  /// How many of the indices that are cheap to compute are out of range. Null
  /// if there are no such indices.
  Value count() {
    visit(entry, entry.getArguments());
    return total;
  }

private:
  /// `sources` has, for each argument of `function`, a tensor of the entry that
  /// holds all its elements, or null.
  void visit(func::FuncOp function, ValueRange sources) {
    auto ops = llvm::make_pointer_range(function.front());
    for (Operation *op : llvm::to_vector(ops)) {
      if (auto indexing = dyn_cast<IndexingOpInterface>(op);
          indexing && !indexing.getDrops())
        addIndices(indexing, sources);
      auto control = dyn_cast<ControlOpInterface>(op);
      if (!control)
        continue;
      auto loop = dyn_cast<LoopOpInterface>(op);
      SmallVector<Value> inner;
      for (Value operand : op->getOperands().drop_front(loop ? 0 : 1))
        inner.push_back(loop && inner.size() < loop.getCarries().size()
                            ? Value()
                            : findSource(operand, sources));
      for (FlatSymbolRefAttr name : control.getBodies())
        visit(symbols.lookupNearestSymbolFrom<func::FuncOp>(op, name), inner);
    }
  }

  Value findSource(Value value, ValueRange sources) {
    if (value.getParentBlock() == &entry.front())
      return value;
    while (isa_and_nonnull<CastOp, ExpandOp, GatherOp, ReshapeOp, SliceOp,
                           TransposeOp>(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    auto argument = dyn_cast<BlockArgument>(value);
    return argument ? sources[argument.getArgNumber()] : Value();
  }

  /// Whether it takes only light work on integers, and none of the program's
  /// work on floats, which would then be done twice.
  bool isCheap(Value value) {
    SmallVector<Value> pending{value};
    DenseSet<Value> seen;
    while (!pending.empty()) {
      Value next = pending.pop_back_val();
      Operation *op = next.getDefiningOp();
      if (next.getType().isIndex() || !seen.insert(next).second)
        continue;
      if (isFloatTensor(next.getType()) || (op && op->hasTrait<Costly>()))
        return false;
      if (op)
        llvm::append_range(pending, isa<ExpandOp>(op)
                                        ? op->getOperands().take_front()
                                        : op->getOperands());
    }
    return true;
  }

  void addIndices(IndexingOpInterface op, ValueRange sources) {
    Expr table(builder, op.getLoc(), op->getOperand(0));
    bool isInEntry = op->getParentOp() == entry;
    for (auto [number, index] : llvm::enumerate(op.getIndices())) {
      int64_t axis = IndexedAxes(op).axis + static_cast<int64_t>(number);
      Value source = findSource(index, sources);
      if (source && isCheap(source) &&
          (isInEntry || !table.getType().isDynamicDim(axis)))
        add(table.with(source), table.size(axis));
    }
  }

  void add(Expr indices, Size size) {
    if (!tested.insert({indices, size.getOpaqueValue()}).second)
      return;
    Type i64 = builder.getI64Type();
    Expr wide = indices.cast(i64),
         limit = wide.construct<FromSizeOp>({}, i64, wide.indexValue(size));
    Expr bad = ((wide >= limit) | (wide < -limit))
                   .cast(i64)
                   .sum(llvm::to_vector(llvm::seq(wide.getRank())), false);
    total = total ? total + bad : bad;
  }

  func::FuncOp entry;
  OpBuilder builder;
  SymbolTableCollection symbols;
  DenseSet<std::pair<Value, void *>> tested;
  Expr total;
};

} // namespace

llvm::Expected<std::optional<Program>> Program::deriveIndexTest() const {
  if (!module.get()
           .walk([](IndexingOpInterface) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return std::nullopt;
  Program test = clone();
  if (llvm::Error error = diagnose([&] {
        PassManager manager(test.module->getContext());
        manager.addPass(createAutodiffPass());
        manager.addPass(createVmapPass());
        manager.addPass(createInlinePass());
        return manager.run(*test.module);
      }))
    return error;
  func::FuncOp entry = getEntry(*test.module);
  Value count = IndexCounter(entry).count();
  if (!count)
    return std::nullopt;
  entry.front().getTerminator()->setOperands(count);
  entry.removeResAttrsAttr();
  for (unsigned argument = 0; argument < entry.getNumArguments(); ++argument)
    entry.removeArgAttr(argument, inPlaceAttrName);
  entry.setType(FunctionType::get(entry.getContext(), entry.getArgumentTypes(),
                                  count.getType()));
  (void)test.readSignature();
  return test;
}

} // namespace pw

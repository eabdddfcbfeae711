#include "passes/Autodiff/ReverseBodies.h"

#include "passes/Autodiff/Kept.h"
#include "passes/Transforms/SparseSums.h"

using namespace mlir;

namespace pw {

SmallVector<Value> listActive(ValueRange values,
                              const DenseSet<Value> &active) {
  llvm::SetVector<Value> found;
  found.insert_range(llvm::make_filter_range(
      values, [&](Value value) { return active.contains(value); }));
  return {found.begin(), found.end()};
}

DenseSet<Value> findLate(Operation *op, ArrayRef<Masked> cotangents,
                         OpBuilder &builder) {
  DenseSet<Value> late;
  for (const Masked &cotangent : cotangents)
    late.insert_range(
        ArrayRef<Value>{cotangent.value, cotangent.mask, cotangent.gaps});
  for (Operation &after :
       llvm::make_range(op->getIterator(), builder.getInsertionPoint()))
    if (llvm::any_of(after.getOperands(),
                     [&](Value v) { return late.contains(v); }))
      late.insert_range(after.getResults());
  return late;
}

void copyReachable(const OpenBody &from, OpenBody &to, IRMapping &mapping,
                   const DenseSet<Value> &late) {
  for (Operation &inner : from.getBlock().without_terminator())
    if (llvm::all_of(inner.getOperands(), [&](Value operand) {
          return from.contains(operand) ? mapping.contains(operand)
                                        : !late.contains(operand);
        }))
      to.builder.clone(inner, mapping);
}

SmallVector<Value> listChangingTables(ControlOpInterface op,
                                      OperandRange shared,
                                      const SymbolTable &symbols) {
  SmallVector<Value> tables;
  for (auto [slot, table] : llvm::enumerate(shared))
    if (isInOpenBody(table) && isLargeTable(table) &&
        !llvm::is_contained(tables, table) &&
        llvm::all_of(op.getBodies(), [&](FlatSymbolRefAttr name) {
          return estimatePickedBytes(lookUpBody(name, symbols)
                                         .getArguments()
                                         .take_back(shared.size())[slot],
                                     symbols)
              .has_value();
        }))
      tables.push_back(table);
  return tables;
}

DenseSet<Operation *> listOps(const OpenBody &body) {
  return {llvm::from_range, llvm::make_pointer_range(body.getBlock())};
}

} // namespace pw

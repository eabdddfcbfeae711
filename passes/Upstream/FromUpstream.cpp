#include "passes/Upstream/FromUpstream.h"

#include "mlir/IR/Verifier.h"
#include "passes/Transforms/Calls.h"
#include "passes/Upstream/Importer.h"
#include "passes/Upstream/Passes.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_FROMUPSTREAMPASS
#include "passes/Upstream/Passes.h.inc"

namespace {

bool isData(Type type) { return type.isIntOrFloat(); }

/// pw's own programs have constants, casts, and integer arithmetic on sizes.
bool needsImport(func::FuncOp function, bool isRoot) {
  if (isRoot &&
      llvm::any_of(function.getResultTypes(), llvm::IsaPred<IndexType>))
    return true;
  bool passesScalars = llvm::any_of(function.getArgumentTypes(), isData) ||
                       llvm::any_of(function.getResultTypes(), isData);
  return llvm::any_of(function.front(), [&](Operation &op) {
    if (isa<func::CallOp>(op))
      return llvm::any_of(op.getOperandTypes(), isData) ||
             llvm::any_of(op.getResultTypes(), isData);
    if (!upstream::isImported(&op) || isa<tensor::DimOp, tensor::CastOp>(op))
      return false;
    if (!isa<arith::ArithDialect>(op.getDialect()))
      return true;
    if (!isa<ShapedType>(op.getResult(0).getType()))
      return passesScalars || !op.getResult(0).getType().isIntOrIndex();
    auto constant = dyn_cast<arith::ConstantOp>(op);
    return !constant || !isa<DenseElementsAttr>(constant.getValue()) ||
           !isPwTensor(constant.getType());
  });
}

void addCallees(func::FuncOp function, const SymbolTable &symbols,
                llvm::SetVector<func::FuncOp> &reached) {
  auto add = [&](Attribute attribute) {
    if (auto name = dyn_cast_or_null<FlatSymbolRefAttr>(attribute))
      if (auto callee = symbols.lookup<func::FuncOp>(name.getAttr()))
        reached.insert(callee);
  };
  add(function->getAttr(customVjpAttrName));
  add(function->getAttr(customJvpAttrName));
  function.walk([&](SymbolUserOpInterface user) {
    for (NamedAttribute attribute : user->getAttrs())
      add(attribute.getValue());
  });
}

/// A root's types may change, so its callers get a copy.
void detachCallers(func::FuncOp root, ModuleOp module, SymbolTable &symbols) {
  if (upstream::passesOnlyTensors(root) ||
      SymbolTable::symbolKnownUseEmpty(root, module))
    return;
  func::FuncOp copy = root.clone();
  copy.setPrivate();
  (void)SymbolTable::replaceAllSymbolUses(root, symbols.insert(copy), module);
}

struct FromUpstream : impl::FromUpstreamPassBase<FromUpstream> {
  void runOnOperation() override {
    if (failed(importUpstream(
            getOperation(),
            llvm::filter_to_vector(getOperation().getOps<func::FuncOp>(),
                                   std::mem_fn(&func::FuncOp::isPublic)))))
      signalPassFailure();
  }
};

} // namespace

LogicalResult importUpstream(ModuleOp module, ArrayRef<func::FuncOp> roots) {
  SymbolTable symbols(module);
  llvm::SetVector<func::FuncOp> reached(llvm::from_range, roots);
  size_t rootCount = reached.size();
  bool hasChanged = false;
  for (size_t i = 0; i < reached.size(); ++i) {
    func::FuncOp function = reached[i];
    if (function.getBody().hasOneBlock() &&
        needsImport(function, i < rootCount)) {
      if (i < rootCount)
        detachCallers(function, module, symbols);
      if (failed(upstream::Importer(symbols, function).run(i < rootCount)))
        return failure();
      hasChanged = true;
    }
    addCallees(function, symbols, reached);
  }
  if (!hasChanged)
    return success();
  // Upstream allows some shapes that clash, and calls that pw cannot inline.
  return success(succeeded(verify(module)) && succeeded(prepareCalls(module)));
}

} // namespace pw

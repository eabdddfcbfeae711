// The two passes that replace transform ops with calls.

#include "passes/Autodiff/Deriver.h"
#include "passes/Autodiff/Passes.h"
#include "passes/Transforms/Bodies.h"
#include "passes/Transforms/Calls.h"
#include "passes/Upstream/FromUpstream.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_AUTODIFFPASS
#define GEN_PASS_DEF_VMAPPASS
#include "passes/Autodiff/Passes.h.inc"

namespace {

/// Other functions of the module may hold any of upstream's ops.
LogicalResult importCallees(ModuleOp module, StringRef further = {}) {
  SymbolTable symbols(module);
  SmallVector<func::FuncOp> roots;
  auto add = [&](StringRef name) {
    if (auto function = symbols.lookup<func::FuncOp>(name))
      roots.push_back(function);
  };
  add(further);
  module.walk(
      [&](TransformOpInterface op) { add(op.getCalleeAttr().getValue()); });
  return importUpstream(module, roots);
}

struct Autodiff : impl::AutodiffPassBase<Autodiff> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(prepareCalls(getOperation())) ||
        failed(importCallees(getOperation(), splitFunction)))
      return signalPassFailure();
    Deriver deriver(getOperation());
    if (failed(deriver.replaceOps([](Transform transform) {
          return transform != Transform::vmap;
        })) ||
        (!splitFunction.empty() && failed(writePair(deriver))))
      return signalPassFailure();
    eraseUnusedFunctions(getOperation());
    // Custom rules are called only now, and one may ask for its own derivative.
    if (failed(prepareCalls(getOperation())))
      signalPassFailure();
  }

  LogicalResult writePair(Deriver &deriver) {
    SymbolTable &symbols = deriver.symbols;
    auto primal = symbols.lookup<func::FuncOp>(splitFunction);
    if (!primal || primal.isDeclaration())
      return emitError(getOperation().getLoc())
             << "there is no function @" << splitFunction
             << " to differentiate";
    for (const char *suffix : {"_forward", "_backward"})
      if (Operation *taken = symbols.lookup(splitFunction + suffix))
        return taken->emitError()
               << "@" << splitFunction << suffix << " exists already";
    SmallVector<int64_t> positions(wrt.begin(), wrt.end());
    for (auto [position, type] : llvm::enumerate(primal.getArgumentTypes()))
      if (wrt.empty() && isFloatTensor(type))
        positions.push_back(static_cast<int64_t>(position));
    if (failed(
            verifyWrt(primal, positions, [&] { return primal.emitError(); })))
      return failure();

    Draft joint = deriver.differentiate(primal, Transform::vjp, positions);
    if (!joint)
      return failure();
    auto [forward, backward] =
        splitJoint(*joint, primal, {keepArguments, inPlaceCotangents});
    symbols.insert(forward, std::next(primal->getIterator()));
    symbols.insert(backward, std::next(forward->getIterator()));
    return success();
  }
};

struct Vmap : impl::VmapPassBase<Vmap> {
  void runOnOperation() override {
    auto isVmap = [](Transform transform) {
      return transform == Transform::vmap;
    };
    WalkResult search = getOperation().walk([&](TransformOpInterface op) {
      return WalkResult(failure(isVmap(op.getTransform())));
    });
    if (!search.wasInterrupted())
      return markAllAnalysesPreserved();
    if (failed(prepareCalls(getOperation())) ||
        failed(importCallees(getOperation())) ||
        failed(Deriver(getOperation()).replaceOps(isVmap)))
      return signalPassFailure();
    eraseUnusedFunctions(getOperation());
  }
};

} // namespace
} // namespace pw

// Finds what to differentiate, innermost first, and names the functions
// written.

#include "passes/Autodiff/Engine.h"
#include "passes/Autodiff/Passes.h"
#include "passes/Transforms/Calls.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_AUTODIFFPASS
#include "passes/Autodiff/Passes.h.inc"

namespace {

constexpr int maxNesting = 64;

class Differentiator {
public:
  explicit Differentiator(ModuleOp module) : symbols(module) {}

  /// The function that a derivative op stands for, written on first use.
  FailureOr<func::FuncOp> resolve(Operation *op) {
    auto callee = op->getAttrOfType<FlatSymbolRefAttr>("callee");
    auto wrt = op->getAttrOfType<DenseI64ArrayAttr>("wrt");
    Key key{op->getName(), callee, wrt};
    if (func::FuncOp known = written.lookup(key))
      return known;
    llvm::SaveAndRestore deeper(nesting, nesting + 1);
    if (nesting > maxNesting)
      return op->emitError()
             << "derivatives nest more than " << maxNesting << " deep";
    auto primal = symbols.lookup<func::FuncOp>(callee.getAttr());
    auto function = differentiate(primal, op->getName().stripDialect(), wrt);
    if (!function)
      return failure();
    symbols.insert(*function, std::next(primal->getIterator()));
    return written[key] = function.release();
  }

  /// `mode` is the name of a derivative op. Returns null after an error.
  OwningOpRef<func::FuncOp> differentiate(func::FuncOp primal, StringRef mode,
                                          ArrayRef<int64_t> wrt) {
    OwningOpRef<func::FuncOp> function = func::FuncOp::create(
        primal.getLoc(), (primal.getName() + "_" + mode).str(),
        primal.getFunctionType());
    function->setPrivate();
    auto builder = OpBuilder::atBlockEnd(function->addEntryBlock());
    auto call = func::CallOp::create(builder, primal.getLoc(), primal,
                                     function->getArguments());
    func::ReturnOp::create(builder, primal.getLoc(), call.getResults());
    if (failed(inlineCalls(*function,
                           [&](Operation *op) { return getInlinable(op); })))
      return nullptr;
    decomposeOps(*function);
    cleanUp(*function);
    if (failed(mode == "jvp"
                   ? appendForward(*function, wrt)
                   : appendReverse(*function, wrt, symbols, mode == "grad")))
      return nullptr;
    if (function->front().getOperations().size() > maxOps) {
      refuseSize(*function);
      return nullptr;
    }
    cleanUp(*function);
    return function;
  }

  SymbolTable symbols;

private:
  FailureOr<func::FuncOp> getInlinable(Operation *op) {
    if (isa<VjpOp, GradOp, JvpOp>(op))
      return resolve(op);
    auto call = dyn_cast<func::CallOp>(op);
    auto callee =
        call ? symbols.lookup<func::FuncOp>(call.getCallee()) : nullptr;
    return callee && callee->hasAttr(customVjpAttrName) ? nullptr : callee;
  }

  using Key = std::tuple<OperationName, Attribute, Attribute>;
  DenseMap<Key, func::FuncOp> written;
  int nesting = 0;
};

struct Autodiff : impl::AutodiffPassBase<Autodiff> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(checkCalls(getOperation())))
      return signalPassFailure();
    Differentiator differentiator(getOperation());
    if (failed(replaceDerivativeOps(differentiator)) ||
        (!splitFunction.empty() && failed(writePair(differentiator))))
      return signalPassFailure();
    // Custom rules are called only now, and one may ask for its own derivative.
    if (failed(checkCalls(getOperation())))
      signalPassFailure();
  }

  LogicalResult replaceDerivativeOps(Differentiator &differentiator) {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<VjpOp, GradOp, JvpOp>(op))
        ops.push_back(op);
    });
    for (Operation *op : ops) {
      FailureOr<func::FuncOp> function = differentiator.resolve(op);
      if (failed(function))
        return failure();
      OpBuilder builder(op);
      auto call =
          func::CallOp::create(builder, op->getLoc(), *function,
                               retype(builder, op->getLoc(), op->getOperands(),
                                      function->getArgumentTypes()));
      op->replaceAllUsesWith(retype(builder, op->getLoc(), call.getResults(),
                                    op->getResultTypes()));
      op->erase();
    }
    return success();
  }

  LogicalResult writePair(Differentiator &differentiator) {
    SymbolTable &symbols = differentiator.symbols;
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

    auto joint = differentiator.differentiate(primal, "vjp", positions);
    if (!joint)
      return failure();
    auto [forward, backward] =
        splitJoint(*joint, primal, {keepArguments, inPlaceCotangents});
    symbols.insert(forward, std::next(primal->getIterator()));
    symbols.insert(backward, std::next(forward->getIterator()));
    return success();
  }
};

} // namespace
} // namespace pw

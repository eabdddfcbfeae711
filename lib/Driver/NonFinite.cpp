#include "lib/Driver/NonFinite.h"

#include "lib/IO/Status.h"
#include "lib/Reference/History.h"
#include "lib/Reference/Interpreter.h"
#include "mlir/Pass/PassManager.h"
#include "passes/Autodiff/Passes.h"

using namespace mlir;
using namespace pw::reference;

namespace pw {
namespace {

class Reporter {
public:
  /// The module is not differentiated yet.
  Reporter(ModuleOp module, const Signature &signature, ArrayRef<Tensor> inputs)
      : module(module), signature(signature), inputs(inputs) {
    module.walk(
        [&](Operation *op) { written.insert({op->getLoc(), op->getName()}); });
  }

  LogicalResult report(ArrayRef<History::Origin> origins, const Spot &reached,
                       size_t result) const {
    auto [location, text] = describe(origins.front());
    InFlightDiagnostic error = emitError(location, text);
    for (const History::Origin &later : origins.drop_front()) {
      std::tie(location, text) = describe(later);
      error.attachNote(location) << "then " << text;
    }
    error.attachNote(Program::getEntry(module).front().back().getLoc())
        << "so result " << result << " has " << reached.str();
    error.getUnderlyingDiagnostic()->getMetadata().emplace_back(
        static_cast<int64_t>(Status::NotFinite));
    return error;
  }

private:
  std::pair<Location, std::string>
  describe(const History::Origin &origin) const {
    auto [op, spot, operands] = origin;
    if (!op) {
      size_t position =
          llvm::find_if(inputs,
                        [&](const Tensor &input) {
                          return input.buffer == origin.spot.tensor.buffer;
                        }) -
          inputs.begin();
      spot.tensor = inputs[position];
      return {Program::getEntry(module).getArgument(position).getLoc(),
              llvm::formatv("argument {0} of @{1} has {2}", position,
                            signature.name, spot.str())};
    }
    // A derivative's ops have the location of the op that they are for.
    bool isWritten = written.contains({op->getLoc(), op->getName()});
    return {op->getLoc(),
            llvm::formatv("'{0}'{1} makes {2}{3}{4}", op->getName(),
                          isWritten ? "" : ", in this op's derivative,",
                          spot.str(), operands.empty() ? "" : " from ",
                          llvm::join(operands, " and "))};
  }

  ModuleOp module;
  const Signature &signature;
  ArrayRef<Tensor> inputs;
  DenseSet<std::pair<Location, OperationName>> written;
};

} // namespace

bool areFinite(ArrayRef<Tensor> tensors) {
  return llvm::none_of(tensors, [](const Tensor &tensor) {
    return findNonFinite(tensor).has_value();
  });
}

llvm::Error checkFinite(const Program &program, ArrayRef<Tensor> inputs,
                        size_t results) {
  if (llvm::Error error = program.getSignature().check(getViews(inputs)))
    return error;
  OwningOpRef<ModuleOp> module = program.cloneModule();
  Reporter reporter(*module, program.getSignature(), inputs);
  return program.diagnose([&]() -> LogicalResult {
    PassManager manager(module->getContext());
    manager.addPass(createAutodiffPass());
    if (failed(manager.run(*module)))
      return failure();
    History history;
    FailureOr<std::vector<Tensor>> given =
        interpret(Program::getEntry(*module), inputs, &history);
    if (failed(given))
      return failure();
    for (auto [number, result] :
         llvm::enumerate(ArrayRef(*given).take_front(results))) {
      std::optional<Spot> spot = findNonFinite(result);
      if (!spot)
        continue;
      auto origins = history.trace(*spot);
      if (!origins)
        return emitError(module->getLoc(), toString(origins.takeError()));
      return reporter.report(*origins, *spot, number);
    }
    return success();
  });
}

} // namespace pw

// kernel.scanned, which gives running sums and their kin, needs one axis whole.

#include "passes/Fusion/KernelWriter.h"
#include "passes/Fusion/Models/Models.h"

using namespace mlir;
using pw::kernel::ScannedOp;

namespace pw::fusion {
namespace {

struct RunningModel
    : FusibleOpInterface::ExternalModel<RunningModel, ScannedOp> {
  SmallVector<int64_t> getWholeDims(Operation *op) const {
    return {static_cast<int64_t>(cast<ScannedOp>(op).getAxis())};
  }

  Value writeElement(Operation *op, KernelWriter &writer,
                     const Node &node) const {
    auto scan = cast<ScannedOp>(op);
    Value term = writer.get(node.inputs.front()),
          factor = scan.getFactors() ? writer.get(node.inputs.back()) : nullptr;
    // A dimension of size 1 is no axis of the kernel.
    if (!node.over)
      return term;
    return kernel::RunningOp::create(writer.builder, term.getType(),
                                     scan.getCombiner(), term, factor,
                                     kernel::toList(node.over).front());
  }
};

} // namespace

void registerRunningModel(DialectRegistry &registry) {
  attachModel<kernel::KernelDialect, ScannedOp, RunningModel>(registry);
}

} // namespace pw::fusion

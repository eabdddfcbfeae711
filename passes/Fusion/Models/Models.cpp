#include "passes/Fusion/Models/Models.h"

#include "dialects/Elements.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Fusion/Passes.h"

using namespace mlir;

void pw::registerFusionModels(DialectRegistry &registry) {
  fusion::registerChainModel(registry);
  fusion::registerGenericModel(registry);
  fusion::registerLayoutModels(registry);
  fusion::registerProductModels(registry);
  fusion::registerRunningModel(registry);
  fusion::registerScatterModel(registry);
  fusion::registerStorageModels(registry);
}

namespace pw::fusion {

bool isSupportedTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isElement(tensor.getElementType()) && !tensor.getEncoding();
}

bool isNeutral(Value init, kernel::Combiner combiner) {
  auto fill = init.getDefiningOp<linalg::FillOp>();
  Attribute value;
  return fill && matchPattern(fill.getInputs()[0], m_Constant(&value)) &&
         value == kernel::getIdentity(combiner, getElementTypeOrSelf(init));
}

SmallVector<Cut> cutEachLoop(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<Cut> cuts;
  for (unsigned loop : llvm::seq(op.getNumLoops())) {
    Cut &cut = cuts.emplace_back(Cut{.loop = loop});
    // The last operand is the destination, which is indexed as the result is.
    for (auto [use, map] : llvm::zip(op->getOpOperands(), maps)) {
      std::optional<unsigned> dim =
          map.getResultPosition(getAffineDimExpr(loop, op.getContext()));
      cut.result = dim ? static_cast<Part>(*dim) : partial;
      if (dim)
        cut.uses.emplace_back(&use, *dim);
    }
  }
  return cuts;
}

} // namespace pw::fusion

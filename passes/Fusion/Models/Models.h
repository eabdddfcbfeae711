// What the implementations of FusibleOpInterface share. Each is an external
// model, so that the dialects need not know about fusion.

#ifndef PW_PASSES_FUSION_MODELS_MODELS_H
#define PW_PASSES_FUSION_MODELS_MODELS_H

#include "passes/Fusion/Fusible.h"

namespace pw::fusion {

void registerChainModel(mlir::DialectRegistry &registry);
void registerGenericModel(mlir::DialectRegistry &registry);
void registerLayoutModels(mlir::DialectRegistry &registry);
void registerProductModels(mlir::DialectRegistry &registry);
void registerRunningModel(mlir::DialectRegistry &registry);
void registerScatterModel(mlir::DialectRegistry &registry);
void registerStorageModels(mlir::DialectRegistry &registry);

/// Attaches `Model` to `Op` as soon as `Dialect` is loaded.
template <typename Dialect, typename Op, typename Model>
void attachModel(mlir::DialectRegistry &registry) {
  // An extension is known by the address of its function, so each needs its
  // own.
  registry.addExtension(+[](mlir::MLIRContext *context, Dialect *) {
    Op::template attachInterface<Model>(*context);
  });
}

/// Whether the type is that of a tensor which pw can compute with.
bool isSupportedTensor(mlir::Type type);
/// Whether `init` is filled with the value that `combiner` starts from.
bool isNeutral(mlir::Value init, kernel::Combiner combiner);
/// One cut for each loop of a linalg op.
llvm::SmallVector<Cut> cutEachLoop(mlir::linalg::LinalgOp op);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_MODELS_MODELS_H

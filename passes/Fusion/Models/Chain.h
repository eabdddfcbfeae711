// A kernel.chain is a kernel already. Fusion only gives it a place in the order
// of the kernels, and buffers for its tensors.

#ifndef PW_PASSES_FUSION_MODELS_CHAIN_H
#define PW_PASSES_FUSION_MODELS_CHAIN_H

#include "passes/Fusion/Buffers.h"

namespace pw::fusion {

/// Whether the tensor is a result of a kernel.chain.
bool isFromChain(mlir::Value tensor);
/// Makes `group` the kernel that is `chain`, with its loads and its roots.
void describeChain(mlir::Operation *chain, Group &group, Sizes &sizes);
/// Writes the group's chain on buffers.
void writeChain(const Group &group, Buffers &buffers, mlir::OpBuilder &outside,
                Sizes &sizes);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_MODELS_CHAIN_H

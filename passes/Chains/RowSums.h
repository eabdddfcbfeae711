// Takes a row's sum from a product that the program has anyway:
//
//   Σⱼ pᵢⱼ (gᵢ·vⱼ)  =  gᵢ · (Σⱼ pᵢⱼ vⱼ)
//
// The gradient of a softmax between two products has the sum on the left. The
// one on the right is the forward result, so no pass over the middle is needed.

#ifndef PW_PASSES_CHAINS_ROWSUMS_H
#define PW_PASSES_CHAINS_ROWSUMS_H

#include "passes/Chains/BodyBuilder.h"

namespace pw::chains {

/// Replaces each such sink with ordinary ops, and drops it from the middle.
void shortenRowSums(Middle &middle, TailBuilder &tensors, Sizes &sizes);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_ROWSUMS_H

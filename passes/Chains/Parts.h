// Tensor cores multiply halves. An f32 is the exact sum of three bf16, and six
// products of such parts give a product to the accuracy of an f32.

#ifndef PW_PASSES_CHAINS_PARTS_H
#define PW_PASSES_CHAINS_PARTS_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace pw::chains {

/// The parts of an f32, the largest first, each in the upper half of an i32.
/// An infinity or a NaN becomes ±1, 0 and itself. Its last part meets only the
/// other operand's first, so no product of parts is 0·inf unless the whole is.
std::array<mlir::Value, 3> splitInThree(mlir::ImplicitLocOpBuilder &builder,
                                        mlir::Value x);

/// The numbers of the parts that are multiplied, the smallest product first.
llvm::ArrayRef<std::pair<int, int>> listPartProducts(size_t parts);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_PARTS_H

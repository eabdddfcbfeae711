// Sentences on a kernel that say why it is as it is, for `--explain`.

#ifndef PW_PASSES_LOWERING_NOTES_H
#define PW_PASSES_LOWERING_NOTES_H

#include "dialects/kernel/Analysis.h"

namespace pw::kernel {

/// Such as "?x768".
std::string formatShape(llvm::ArrayRef<Size> shape);

/// The bytes that the kernel reads and writes.
Size countTraffic(FusedOp fused, Sizes &sizes);

/// Tells on the op that replaces `fused` what it moves, and hands it the
/// kernel's earlier notes.
void handOverNotes(FusedOp fused, mlir::Operation *successor, Sizes &sizes);

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_NOTES_H

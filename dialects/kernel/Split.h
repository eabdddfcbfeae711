// The layout in a GPU kernel's schedule, in the form that passes compute with.
//
//   layout = [<axes = [0], blocks = 512, threads = 8>,
//             <axes = [1], blocks = 1, vectors = 2, threads = 32, lanes = 4>]
//
// gives each of 512 blocks 8 rows, and each row to a warp. Schedule.td
// describes the counts, at #kernel.split.

#ifndef PW_DIALECTS_KERNEL_SPLIT_H
#define PW_DIALECTS_KERNEL_SPLIT_H

#include "dialects/kernel/Analysis.h"

#define GET_ATTRDEF_CLASSES
#include "dialects/kernel/Schedule.h.inc"

namespace pw::kernel {

/// Each lane, vector and jammed row is a copy of the body. No target has a use
/// for more, and the compiler's time would grow with them.
constexpr int64_t maxCopies = 64;

/// A size that is not decided yet is null.
struct Split {
  Axes axes = 0;
  Size blocks = {}, iterations = {}, threads = {};
  int64_t vectors = 1, lanes = 1;
};

/// The number of `?` in a layout.
size_t countUnknown(llvm::ArrayRef<SplitAttr> layout);
/// `values` has one for each `?`.
llvm::SmallVector<Split, 3> unpackLayout(llvm::ArrayRef<SplitAttr> layout,
                                         mlir::ValueRange values);
llvm::SmallVector<SplitAttr>
packLayout(llvm::ArrayRef<Split> layout,
           llvm::SmallVectorImpl<mlir::Value> &values,
           mlir::MLIRContext *context);

/// Checks that the layout has each point of the kernel once, as far as the
/// sizes are known, and that one block has all of a row.
mlir::LogicalResult verifyLayout(FusedOp kernel, llvm::ArrayRef<Split> layout,
                                 Axes row, bool isSkewed);

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_SPLIT_H

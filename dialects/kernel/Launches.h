// What a launch on a GPU can state about its blocks.

#ifndef PW_DIALECTS_KERNEL_LAUNCHES_H
#define PW_DIALECTS_KERNEL_LAUNCHES_H

#include "llvm/ADT/StringRef.h"

namespace pw::kernel {

/// On a gpu.launch or a block's loop: the blocks that must fit on one
/// multiprocessor together. It limits the registers of a thread.
constexpr llvm::StringLiteral minBlocksAttrName = "kernel.min_blocks";
/// On a gpu.launch: the alignment of each workgroup attribution, or 0.
constexpr llvm::StringLiteral sharedAlignmentsAttrName =
    "kernel.shared_alignments";
/// On a kernel in a block's loop: how the block's threads divide its axes.
constexpr llvm::StringLiteral blockLayoutAttrName = "kernel.block_layout";
/// On a block's temporary: "registers" or "global", in place of shared memory.
constexpr llvm::StringLiteral memoryAttrName = "kernel.memory";

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_LAUNCHES_H

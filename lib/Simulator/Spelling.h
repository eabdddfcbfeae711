// The PTX of the LLVM instructions that a CPU cannot run as they are.

#ifndef PW_LIB_SIMULATOR_SPELLING_H
#define PW_LIB_SIMULATOR_SPELLING_H

#include "llvm/IR/Instruction.h"

namespace pw::simulator {

struct Spelling {
  /// Register `$0` and those after it are the instruction's results.
  std::string text;
  /// What each register starts with, or null.
  llvm::SmallVector<llvm::Value *> inputs;
};

/// Nothing unless it is inline assembly, or stands for an instruction of PTX
/// that the simulator interprets.
std::optional<Spelling> spell(llvm::Instruction &instruction);

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_SPELLING_H

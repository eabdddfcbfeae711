// Foresees how many registers ptxas will give a thread.

#ifndef PW_LIB_ESTIMATE_REGISTERS_H
#define PW_LIB_ESTIMATE_REGISTERS_H

#include "llvm/IR/Function.h"

namespace pw::estimate {

/// The most 32-bit words that are live at once, in the order of the code.
double countLiveWords(const llvm::Function &kernel);

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_REGISTERS_H

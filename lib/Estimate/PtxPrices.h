// What the instructions of PTX cost.

#ifndef PW_LIB_ESTIMATE_PTXPRICES_H
#define PW_LIB_ESTIMATE_PTXPRICES_H

#include "lib/Estimate/Prices.h"
#include "llvm/IR/Instructions.h"

namespace pw::estimate::ptx {

// That many instructions in a chain, of each unit.
Price plain(double count = 1);
Price logic(double count = 1);
/// ptxas gives these to the multipliers too, where those have time.
Price integer(double count = 1);
Price wide(double count = 1);
Price special();
Price exchange();

// Correctly rounded, in f32 or f64.
Price divide(llvm::Type *type);
Price root(llvm::Type *type);

Price access(Access access);
int64_t getBytes(const llvm::Instruction &user, llvm::Type *type);
/// ptxas rounds two halves at once if they only go into one register.
bool isOnlyPacked(const llvm::Value &half);

Price priceAssembly(const llvm::CallInst &call);
/// `name` is what follows "llvm.nvvm.".
Price priceIntrinsic(const llvm::CallInst &call, llvm::StringRef name);

} // namespace pw::estimate::ptx

#endif // PW_LIB_ESTIMATE_PTXPRICES_H

// The conversion to the LLVM dialect that hosts and devices share.

#ifndef PW_PASSES_LOWERING_TOLLVM_H
#define PW_PASSES_LOWERING_TOLLVM_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace pw::kernel {

/// Converts functions and globals in full, with `patterns` besides the usual
/// ones. Private functions get internal linkage.
mlir::LogicalResult convertToLLVM(llvm::ArrayRef<mlir::Operation *> ops,
                                  mlir::LLVMTypeConverter &converter,
                                  const mlir::ConversionTarget &target,
                                  mlir::RewritePatternSet patterns);

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_TOLLVM_H

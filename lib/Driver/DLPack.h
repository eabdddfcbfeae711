// Tensors as other libraries hand them over.

#ifndef PW_LIB_DRIVER_DLPACK_H
#define PW_LIB_DRIVER_DLPACK_H

#include "lib/Driver/Signature.h"

#include <dlpack/dlpack.h>

namespace pw {

DLDataType toDLPack(Element element);

/// Checks all but the data.
llvm::Expected<View> fromDLPack(const DLTensor &tensor);

/// The number of the CUDA device that all the tensors are on, or -1 for the
/// CPU.
class CommonDevice {
public:
  llvm::Error add(DLDevice device);
  int get() const { return ordinal.value_or(-1); }

private:
  std::optional<int> ordinal;
};

} // namespace pw

#endif // PW_LIB_DRIVER_DLPACK_H

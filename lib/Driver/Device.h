// Tensors at the place where a call runs.

#ifndef PW_LIB_DRIVER_DEVICE_H
#define PW_LIB_DRIVER_DEVICE_H

#include "lib/IO/IO.h"
#include "lib/Runtime/Call.h"
#include "passes/Pipelines/Backend.h"

namespace pw {

using runtime::Place;

/// The message that the runtime left.
llvm::Error takeRuntimeError();

llvm::Expected<runtime::cuda::Device *> openDevice(Backend backend,
                                                   int ordinal = 0);
Backend getBackend(const Place &place);

/// On a device, the memory is freed in the order of the place's stream.
llvm::Expected<Tensor> allocateTensor(const TensorType &type,
                                      const Place &place);
/// For a library that may read the tensor on any stream, and drop it while that
/// work is queued. The memory then waits for `reclaimLent`.
Tensor lend(Tensor tensor, const Place &place);
/// If there are dropped tensors, waits for the whole device and frees them.
llvm::Error reclaimLent(const Place &place);

/// From the host to the place, and back. Without a device they copy nothing.
llvm::Expected<std::vector<Tensor>> upload(llvm::ArrayRef<Tensor> tensors,
                                           const Place &place);
llvm::Expected<std::vector<Tensor>> download(llvm::ArrayRef<Tensor> tensors,
                                             const Place &place);

/// In microseconds, by the device's events or else the host's clock.
llvm::Expected<double> timeWork(const Place &place,
                                llvm::function_ref<llvm::Error()> work);

} // namespace pw

#endif // PW_LIB_DRIVER_DEVICE_H

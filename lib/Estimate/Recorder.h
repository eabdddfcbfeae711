// A CUDA driver that runs nothing, and writes down what it is asked. So an
// estimate sees just what the host's code and the runtime do.

#ifndef PW_LIB_ESTIMATE_RECORDER_H
#define PW_LIB_ESTIMATE_RECORDER_H

#include "lib/Estimate/Recording.h"
#include "lib/Runtime/Cuda.h"
#include "llvm/Support/Error.h"

namespace pw::estimate {

/// It is valid only inside `record`. Its memory does not exist, and reads as 0.
runtime::cuda::Platform &getRecordingPlatform();

/// Calls `work`, which uses that platform to launch `kernels`. It calls its
/// parameter where the recording is to start.
llvm::Expected<Recording>
record(std::string kernels,
       llvm::function_ref<llvm::Error(llvm::function_ref<void()>)> work);

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_RECORDER_H

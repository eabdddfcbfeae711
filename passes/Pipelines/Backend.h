#ifndef PW_PASSES_PIPELINES_BACKEND_H
#define PW_PASSES_PIPELINES_BACKEND_H

#include <cstdint>

namespace pw {

/// What runs the kernels. The simulator gets the same ones as CUDA.
enum class Backend : uint8_t { Cpu, Cuda, CudaSim };

} // namespace pw

#endif // PW_PASSES_PIPELINES_BACKEND_H

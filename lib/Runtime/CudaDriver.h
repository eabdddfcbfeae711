// The parts of CUDA's driver and of cuBLAS that pw calls. They are declared
// here and found at run time, so that pw builds and runs without CUDA.

#ifndef PW_LIB_RUNTIME_CUDADRIVER_H
#define PW_LIB_RUNTIME_CUDADRIVER_H

#include <cstddef>
#include <cstdint>

namespace pw::runtime::cuda {

/// A context, pool, stream, module, function, event, graph or user object.
using Handle = void *;
using Address = int64_t;

enum : uint8_t {
  errorOutOfMemory = 2,
  attributeMultiprocessors = 16,
  attributeCacheBytes = 38,
  attributeSharedBytes = 97,
  attributeMajorVersion = 75,
  attributeMinorVersion = 76,
  attributeDynamicSharedBytes = 8,
  attributeReleaseThreshold = 4,
  optionErrorLog = 5,
  optionErrorLogBytes = 6,
  allocationPinned = 1,
  locationDevice = 1,
  captureActive = 1,
  captureRelaxed = 2,
  streamNonBlocking = 1,
  eventWithoutTime = 2,
  objectNoDestructorSync = 1,
  objectMove = 1,
  operationPlain = 0,
  operationTransposed = 1,
  /// No TF32, and no partial results in halves.
  mathFullReductions = 16,
  typeF32 = 0,
  typeF64 = 1,
  typeF16 = 2,
  typeBF16 = 14,
  computeF32 = 68,
  computeF64 = 70,
};
constexpr int algorithmDefault = -1;

struct PoolProperties {
  int allocationType, handleTypes, locationType, locationId;
  void *reserved[9];
};

struct KernelNode {
  Handle function;
  unsigned grid[3], block[3], sharedBytes;
  void **parameters;
  void *unused[3];
};

// F(name, the suffix of its symbol, parameters). Each returns 0 for success.
// clang-format off
#define PW_CUDA_FUNCTIONS(F)                                                   \
  F(cuGetErrorString, "", (int error, const char **text))                      \
  F(cuInit, "", (unsigned flags))                                              \
  F(cuDriverGetVersion, "", (int *version))                                    \
  F(cuDeviceGetCount, "", (int *count))                                        \
  F(cuDeviceGet, "", (int *device, int ordinal))                               \
  F(cuDeviceGetAttribute, "", (int *value, int attribute, int device))         \
  F(cuDevicePrimaryCtxRetain, "", (Handle *context, int device))               \
  F(cuCtxPushCurrent, "_v2", (Handle context))                                 \
  F(cuCtxPopCurrent, "_v2", (Handle *context))                                 \
  F(cuCtxSynchronize, "", ())                                                  \
  F(cuMemPoolCreate, "", (Handle *pool, const PoolProperties *properties))     \
  F(cuMemPoolSetAttribute, "", (Handle pool, int attribute, void *value))      \
  F(cuMemAllocFromPoolAsync, "", (Address *address, size_t bytes, Handle pool, Handle stream)) \
  F(cuMemFreeAsync, "", (Address address, Handle stream))                      \
  F(cuMemHostAlloc, "", (void **memory, size_t bytes, unsigned flags))         \
  F(cuMemcpyHtoDAsync, "_v2", (Address to, const void *from, size_t bytes, Handle stream)) \
  F(cuMemcpyDtoHAsync, "_v2", (void *to, Address from, size_t bytes, Handle stream)) \
  F(cuMemcpyDtoDAsync, "_v2", (Address to, Address from, size_t bytes, Handle stream)) \
  F(cuMemsetD32Async, "", (Address to, unsigned value, size_t words, Handle stream)) \
  F(cuMemsetD8Async, "", (Address to, unsigned char value, size_t bytes, Handle stream)) \
  F(cuStreamCreate, "", (Handle *stream, unsigned flags))                      \
  F(cuStreamGetId, "", (Handle stream, uint64_t *id))                          \
  F(cuStreamBeginCapture, "_v2", (Handle stream, int mode))                    \
  F(cuStreamEndCapture, "", (Handle stream, Handle *graph))                    \
  F(cuStreamSynchronize, "", (Handle stream))                                  \
  F(cuStreamGetCaptureInfo, "_v2", (Handle stream, int *status, uint64_t *id, Handle *graph, Handle **nodes, size_t *count)) \
  F(cuUserObjectCreate, "", (Handle *object, void *data, void (*destroy)(void *), unsigned references, unsigned flags)) \
  F(cuGraphRetainUserObject, "", (Handle graph, Handle object, unsigned references, unsigned flags)) \
  F(cuGraphCreate, "", (Handle *graph, unsigned flags))                        \
  F(cuGraphAddKernelNode, "_v2", (Handle *node, Handle graph, const Handle *dependencies, size_t count, const KernelNode *kernel)) \
  F(cuGraphInstantiateWithFlags, "", (Handle *ready, Handle graph, uint64_t flags)) \
  F(cuGraphDestroy, "", (Handle graph))                                        \
  F(cuGraphLaunch, "", (Handle ready, Handle stream))                          \
  F(cuGraphExecDestroy, "", (Handle ready))                                    \
  F(cuModuleLoadDataEx, "", (Handle *module, const void *image, unsigned count, int *options, void **values)) \
  F(cuModuleUnload, "", (Handle module))                                       \
  F(cuModuleGetFunction, "", (Handle *function, Handle module, const char *name)) \
  F(cuFuncSetAttribute, "", (Handle function, int attribute, int value))       \
  F(cuLaunchKernel, "", (Handle function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned x, unsigned y, \
                         unsigned z, unsigned sharedBytes, Handle stream, void **parameters, void **extra)) \
  F(cuEventCreate, "", (Handle *event, unsigned flags))                        \
  F(cuEventRecord, "", (Handle event, Handle stream))                          \
  F(cuEventSynchronize, "", (Handle event))                                    \
  F(cuEventElapsedTime, "", (float *milliseconds, Handle start, Handle end))   \
  F(cuEventDestroy, "_v2", (Handle event))

#define PW_CUBLAS_FUNCTIONS(F)                                                 \
  F(cublasCreate, "_v2", (Handle *blas))                                       \
  F(cublasSetStream, "_v2", (Handle blas, Handle stream))                      \
  F(cublasSetWorkspace, "_v2", (Handle blas, Address workspace, size_t bytes)) \
  F(cublasSetMathMode, "", (Handle blas, int mode))                            \
  F(cublasGemmStridedBatchedEx, "_64", (Handle blas, int operationA, int operationB, int64_t m, int64_t n, int64_t k, \
      const void *alpha, Address a, int typeA, int64_t leadingA, int64_t batchStrideA, \
      Address b, int typeB, int64_t leadingB, int64_t batchStrideB, const void *beta, \
      Address c, int typeC, int64_t leadingC, int64_t batchStrideC, int64_t batch, int compute, int algorithm))
// clang-format on

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators.
#define PW_DECLARE(name, suffix, parameters) int(*name) parameters;
  PW_CUDA_FUNCTIONS(PW_DECLARE)
  PW_CUBLAS_FUNCTIONS(PW_DECLARE)
#undef PW_DECLARE
};

/// Each fills in its functions from the system's library.
bool loadDriver(Driver &driver);
bool loadBlas(Driver &driver);

/// Where to look for cuBLAS if the loader does not find it: folders of Python
/// packages, with `:` between them. The text must stay valid.
void setPackageFolders(const char *folders);

} // namespace pw::runtime::cuda

#endif // PW_LIB_RUNTIME_CUDADRIVER_H

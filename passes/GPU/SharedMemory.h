// How a kernel's shared arrays are laid out. Outlining finds their size by this
// rule, and the code generator their places.

#ifndef PW_PASSES_GPU_SHAREDMEMORY_H
#define PW_PASSES_GPU_SHAREDMEMORY_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/MathExtras.h"

namespace pw::gpu {

/// CUDA's limit on the shared arrays that a kernel declares. A kernel with more
/// gets them as dynamic shared memory.
constexpr int64_t maxStaticSharedBytes = 48 << 10;
/// What a swizzled tile needs.
constexpr int64_t maxSharedAlignment = 1024;

/// On a kernel whose arrays go to dynamic shared memory.
constexpr llvm::StringLiteral dynamicSharedAttrName = "pw-dynamic-shared";

/// The bytes that an array takes. The most aligned arrays come first, so there
/// are no gaps between these.
inline int64_t padSharedArray(int64_t bytes, int64_t alignment) {
  return static_cast<int64_t>(
      llvm::alignTo(bytes, std::max<int64_t>(alignment, 16)));
}

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SHAREDMEMORY_H

// Memory for tensors. Freed blocks are reused, so a repeated call faults no
// pages, and most go back to the system when the calls stop.

#ifndef PW_LIB_RUNTIME_MEMORY_H
#define PW_LIB_RUNTIME_MEMORY_H

#include <cstddef>

namespace pw::runtime {

/// Aligned to PW_ALIGNMENT; null if the process may not have that much.
std::byte *allocate(size_t bytes);
void release(std::byte *data);

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_MEMORY_H

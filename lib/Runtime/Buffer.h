// Memory for tensors. Freed blocks are reused, so a repeated call faults no
// pages.

#ifndef PW_LIB_RUNTIME_BUFFER_H
#define PW_LIB_RUNTIME_BUFFER_H

#include <cstddef>
#include <memory>

namespace pw::runtime {

/// Shares a block that is aligned to PW_ALIGNMENT.
using Buffer = std::shared_ptr<std::byte>;

/// Null if the machine does not have that much memory.
Buffer allocate(size_t bytes);

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_BUFFER_H

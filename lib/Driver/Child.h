// Lets code that trusts its input meet input that may be damaged, in a process
// of its own. That process is pw's own file, started afresh. A copy made by
// `fork` would have the host's locks and memory, but none of its threads.

#ifndef PW_LIB_DRIVER_CHILD_H
#define PW_LIB_DRIVER_CHILD_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <vector>

namespace pw {

enum class ChildTask : uint8_t { RewriteBytecode, LoadLibrary };

/// Runs the task in a child process, with time and memory in proportion to the
/// bytes of its input, and gives its text or its error. A crash or a hang
/// becomes the error `ifLost`, with the code `owner_dead`.
///
/// Where no child can start, as in some sandboxes, it runs in this process.
llvm::Expected<std::string> runInChild(ChildTask task,
                                       llvm::MemoryBufferRef input,
                                       const llvm::Twine &ifLost);

/// Says how to start a program whose `main` calls `serveIfChild`.
void setChildCommand(std::vector<std::string> command);
/// If `runInChild` started this process, does the task and exits.
void serveIfChild(int argc, char **argv);

} // namespace pw

#endif // PW_LIB_DRIVER_CHILD_H

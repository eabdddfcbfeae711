// The start and the end of a tool's main.

#ifndef PW_TOOLS_TOOL_H
#define PW_TOOLS_TOOL_H

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

namespace pw {

/// Prints the error, and exits with status 1.
void check(llvm::Error error);

template <typename T>
T check(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

/// Errors then name the tool, no signal leaves a draft, and the tool can be its
/// own child process. `parseFlags` calls it.
void startTool(int argc, char **argv);

/// From now on, a crash is this error.
void reportCrashesAs(const llvm::Twine &message);

/// Takes the flags of `category`, and hides LLVM's own.
void parseFlags(int argc, char **argv, llvm::StringRef overview,
                llvm::cl::OptionCategory &category);

/// The exit status, once standard output has been written.
int finish();

} // namespace pw

#endif // PW_TOOLS_TOOL_H

#include "tools/Tool.h"

#include "lib/Driver/Child.h"
#include "lib/Driver/Compile.h"
#include "lib/Runtime/Cuda.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <unistd.h>

using namespace llvm;

namespace pw {
namespace {

StringRef toolName;

} // namespace

void check(Error error) {
  if (!error)
    return;
  std::string message = toString(std::move(error));
  outs().flush();
  // MLIR's diagnostics name their place and say "error:" themselves.
  if (!StringRef(message).contains("error: "))
    errs() << toolName << ": error: ";
  errs() << message << "\n";
  std::exit(1);
}

void startTool(int argc, char **argv) {
  serveIfChild(argc, argv);
  setChildCommand({sys::fs::getMainExecutable(argv[0], &toolName)});
  toolName = sys::path::filename(argv[0]);
  removeDraftsOnSignal();
  runtime::cuda::Platform::getSystem().reuse.isAlone = [] { return true; };
  // LLVM's own answer is to abort.
  install_bad_alloc_error_handler([](void *, const char *, bool) {
    errs() << toolName << ": error: there is not enough memory\n";
    sys::RunInterruptHandlers();
    std::_Exit(1);
  });
}

void reportCrashesAs(const Twine &message) {
  // Never destroyed: a library's code also runs at the exit.
  static const auto *line =
      new std::string((toolName + ": error: " + message + "\n").str());
  struct sigaction action{};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    std::ignore = write(STDERR_FILENO, line->data(), line->size());
    _exit(1);
  };
  for (int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP})
    sigaction(number, &action, nullptr);
}

void parseFlags(int argc, char **argv, StringRef overview,
                cl::OptionCategory &category) {
  startTool(argc, argv);
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(
      [](raw_ostream &stream) { stream << "pw " << getBuildId() << "\n"; });
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &errs()))
    check(makeError("the command line is not valid; see --help"));
}

int finish() {
  outs().flush();
  if (std::error_code error = outs().error()) {
    outs().clear_error();
    check(makeError("cannot write the output: {0}", error.message()));
  }
  return 0;
}

} // namespace pw

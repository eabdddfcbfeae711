// No name of the user's is on the linker's command line, and no shell reads it.

#include "lib/Export/Export.h"

#include "lib/Runtime/System.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;

namespace pw {

Expected<std::string> linkShared(StringRef archive, const Triple &triple) {
  bool isHost = triple.getArch() == Triple(sys::getProcessTriple()).getArch();
  std::string name = sys::Process::GetEnv("PW_CC").value_or(
      isHost ? "cc" : (triple.getArchName() + "-linux-gnu-gcc").str());
  ErrorOr<std::string> compiler = sys::findProgramByName(name);
  if (!compiler)
    return makeError(
        "linking a shared library needs a C compiler, but there is "
        "no {0}; set PW_CC, or write a static library",
        name);
  // Not createUniqueDirectory, which would fill in each % of TMPDIR too.
  SmallString<128> folder;
  sys::path::system_temp_directory(true, folder);
  sys::path::append(folder, "pw-XXXXXX");
  // Linking is brief, and an interrupted one would leave the folder behind.
  runtime::DeferredSignals untilCleanedUp;
  folder.c_str();
  if (!mkdtemp(folder.data()))
    return makeError("cannot make a temporary folder in {0}: {1}",
                     sys::path::parent_path(folder),
                     errnoAsErrorCode().message());
  scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  std::string input = (folder + "/code.a").str(),
              output = (folder + "/code.so").str();
  if (Error error = writeFiles(
          {{input, [&](raw_ostream &stream) { stream << archive; }}}))
    return error;

  // The one table reaches every function, and so the parts of the runtime that
  // they need. nodelete, since idle workers wait in the library's code.
  std::string failure;
  if (sys::ExecuteAndWait(*compiler,
                          {name, "-shared", "-pthread", "-s", "-o", output,
                           "-Wl,-u,pw_library", input,
                           "-Wl,--gc-sections,--as-needed",
                           "-Wl,-z,defs,-z,nodelete,-z,noexecstack", "-ldl"},
                          std::nullopt, {}, 0, 0, &failure))
    return makeError("{0} could not link the library. {1}", name, failure);
  auto library = MemoryBuffer::getFile(output);
  if (!library)
    return makeError("{0} wrote no library", name);
  return (*library)->getBuffer().str();
}

} // namespace pw

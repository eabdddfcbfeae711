// Chooses the processors, and writes the files.

#include "lib/Export/Export.h"

#include "lib/Driver/Library.h"
#include "lib/Export/Runtimes.h"
#include "lib/IO/Status.h"
#include "lib/Runtime/Interrupt.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Host.h"

#include <set>

using namespace llvm;

namespace pw {
namespace {

Expected<Triple> chooseTriple(const ExportOptions &options, Form form) {
  Triple triple(options.triple.empty() ? sys::getProcessTriple()
                                       : Triple::normalize(options.triple));
  if (options.triple.empty() && !options.cpus.empty()) {
    Expected<CpuTarget> first = CpuTarget::create(options.cpus.front());
    if (!first)
      return first.takeError();
    return first->getMachine().getTargetTriple();
  }
  if (!is_contained({Triple::x86_64, Triple::aarch64}, triple.getArch()) ||
      !triple.isOSBinFormatELF() || triple.isX32() ||
      triple.getEnvironment() == Triple::GNUILP32)
    return makeError("the triple must be one for ELF on x86_64 or aarch64, "
                     "such as aarch64-linux-gnu, but is {0}",
                     options.triple);
  if (form != Form::Freestanding && !triple.isOSGlibc())
    return makeError("a library needs Linux with the GNU C library; for {0}, "
                     "write a freestanding object",
                     options.triple);
  return triple;
}

/// A level is all that a library can ask of its machine when it loads.
CpuTarget createForLevel(const Triple &triple, int64_t level) {
  std::string name = !triple.isX86() ? "generic"
                     : level == 1    ? "x86-64"
                                     : "x86-64-v" + std::to_string(level);
  return cantFail(CpuTarget::create(name, triple));
}

Expected<Platform> choosePlatform(const ExportOptions &options, Form form) {
  Expected<Triple> triple = chooseTriple(options, form);
  if (!triple)
    return triple.takeError();
  Expected<MemoryBufferRef> runtime =
      getRuntime(*triple, form == Form::Freestanding);
  if (!runtime)
    return runtime.takeError();
  Platform platform{createForLevel(*triple, 1), {}, *runtime};
  bool picksAtRunTime = triple->isX86() && form != Form::Freestanding;
  if (!picksAtRunTime && options.cpus.size() > 1)
    return makeError("only a library for x86-64 can carry code for several "
                     "processors");
  std::set<int64_t, std::greater<>> levels;
  if (options.cpus.empty())
    levels = picksAtRunTime ? decltype(levels){4, 3, 1} : decltype(levels){1};
  for (const std::string &name : options.cpus) {
    Expected<CpuTarget> target = CpuTarget::create(name, *triple);
    if (!target)
      return target.takeError();
    if (picksAtRunTime)
      levels.insert(target->getLevel());
    else
      platform.variants.push_back(*target);
  }
  for (int64_t level : levels)
    platform.variants.push_back(createForLevel(*triple, level));
  return platform;
}

Expected<std::string> writeCode(const Interface &interface,
                                const Platform &platform, bool fastMath) {
  if (interface.form == Form::Freestanding)
    return writeFreestanding(interface, platform, fastMath);
  Expected<std::string> archive = writeArchive(interface, platform, fastMath);
  if (!archive || interface.form == Form::Static)
    return archive;
  Expected<std::string> library =
      linkShared(*archive, platform.baseline.getMachine().getTargetTriple());
  return library ? Expected<std::string>(sealLibrary(*library))
                 : library.takeError();
}

/// The user did not name the header, and may have one of that name.
Error checkIsReplaceable(StringRef header) {
  if (!sys::fs::is_regular_file(header))
    return Error::success();
  auto old = MemoryBuffer::getFile(header);
  if (old &&
      (!(*old)->getBufferSize() || (*old)->getBuffer().contains(headerMark)))
    return Error::success();
  return makeError("the library's header would replace {0}, which pw did not "
                   "write; remove that file, or give the library another name",
                   header);
}

} // namespace

Error writeExport(const Interface &interface, const ExportOptions &options) {
  SmallString<128> header(interface.path);
  sys::path::replace_extension(header, "h");
  if (Error error = checkIsReplaceable(header))
    return error;
  Expected<Platform> platform = choosePlatform(options, interface.form);
  if (!platform)
    return platform.takeError();
  platform->device = options.device;
  Expected<std::string> code =
      writeCode(interface, *platform, options.fastMath);
  if (!code)
    return code.takeError();
  if (runtime::isInterrupted())
    return makeInterruptedError();
  return writeFiles(
      {{interface.path, [&](raw_ostream &stream) { stream << *code; }},
       {header.str().str(),
        [&](raw_ostream &stream) { stream << writeHeader(interface); }}});
}

} // namespace pw

// Compiles each function for each level of processor, and packs the objects.

#include "lib/Export/Export.h"

#include "llvm/Object/ArchiveWriter.h"

#include <deque>

using namespace llvm;

namespace pw {
namespace {

constexpr unsigned char runtimeArchive[] = {
#embed "libPwShippedRuntime.a"
};

/// A level is all that a library can ask of its machine when it loads.
Expected<CpuTarget> createForLevel(const CpuTarget &host, int64_t level) {
  if (!host.isX86())
    return CpuTarget::create("generic");
  return CpuTarget::create(level == 1 ? "x86-64"
                                      : "x86-64-v" + std::to_string(level));
}

Expected<SmallVector<int64_t>> chooseLevels(const CpuTarget &host,
                                            ArrayRef<std::string> cpus) {
  if (cpus.empty())
    return host.isX86() ? SmallVector<int64_t>{4, 3, 1}
                        : SmallVector<int64_t>{1};
  SmallVector<int64_t> levels;
  for (const std::string &name : cpus) {
    Expected<CpuTarget> target = CpuTarget::create(name);
    if (!target)
      return target.takeError();
    if (target->isX86() != host.isX86())
      return makeError("{0} is of another architecture than this pw-compile",
                       name);
    if (!is_contained(levels, target->getLevel()))
      levels.push_back(target->getLevel());
  }
  sort(levels, std::greater<>());
  return levels;
}

Expected<std::string> pack(ArrayRef<std::string> objects) {
  std::unique_ptr<object::Archive> runtime = cantFail(object::Archive::create(
      {toStringRef(ArrayRef(runtimeArchive)), "the runtime"}));
  std::deque<std::string> names;
  std::vector<NewArchiveMember> members;
  for (const std::string &object : objects)
    members.emplace_back(MemoryBufferRef(
        object, names.emplace_back(formatv("pw{0}.o", names.size()))));
  Error error = Error::success();
  for (const object::Archive::Child &child : runtime->children(error))
    members.push_back(cantFail(NewArchiveMember::getOldMember(child, true)));
  cantFail(std::move(error));
  auto bytes = writeArchiveToBuffer(members, SymtabWritingMode::NormalSymtab,
                                    object::Archive::K_GNU, true, false);
  if (!bytes)
    return bytes.takeError();
  return (*bytes)->getBuffer().str();
}

} // namespace

Expected<std::string> writeArchive(const Interface &interface,
                                   const ExportOptions &options) {
  Expected<CpuTarget> host = CpuTarget::create("native");
  if (!host)
    return host.takeError();
  SmallVector<int64_t> levels;
  if (Error error = chooseLevels(*host, options.cpus).moveInto(levels))
    return error;
  std::vector<std::string> objects{writeDescriptors(
      interface, levels, cantFail(createForLevel(*host, 1)), options.isShared)};
  for (const ExportedFunction &function : interface.functions) {
    for (int64_t level :
         function.backend == Backend::Cpu ? levels : SmallVector<int64_t>{1}) {
      CpuTarget target = cantFail(createForLevel(*host, level));
      Compilation compilation(*function.program, target,
                              {options.fastMath, Forms::Both, function.backend},
                              {}, getCodeSymbol(function, level));
      if (Error error = compilation.generate(Output::Object)
                            .moveInto(objects.emplace_back()))
        return error;
    }
  }
  return pack(objects);
}

} // namespace pw

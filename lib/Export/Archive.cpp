// Compiles each function for each variant of processor, and packs the objects.

#include "lib/Export/Export.h"

#include "llvm/Object/ArchiveWriter.h"

#include <deque>

using namespace llvm;

namespace pw {
namespace {

Expected<std::string> pack(ArrayRef<std::string> objects,
                           MemoryBufferRef shipped) {
  auto runtime = cantFail(object::Archive::create(shipped));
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
                                   const Platform &platform, bool fastMath) {
  LLVMContext context;
  auto levels =
      map_to_vector(platform.variants, std::mem_fn(&CpuTarget::getLevel));
  std::vector<std::string> objects{writeObject(
      *writeDescriptors(interface, levels, platform.baseline, context),
      platform.baseline)};
  for (const ExportedFunction &function : interface.functions) {
    for (const CpuTarget &target : function.backend == Backend::Cpu
                                       ? ArrayRef(platform.variants)
                                       : platform.baseline) {
      Compilation compilation(
          *function.program, target,
          {fastMath, Forms::Both, function.backend, platform.device}, {},
          getCodeSymbol(function, target.getLevel()),
          getPortableGpu(function.backend));
      if (Error error = compilation.generate(Output::Object)
                            .moveInto(objects.emplace_back()))
        return error;
    }
  }
  return pack(objects, platform.runtime);
}

} // namespace pw

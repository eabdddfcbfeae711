#include "lib/Export/Runtimes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;

namespace pw {
namespace {

constexpr unsigned char hostLibrary[] = {
#embed "libPwShippedHost.a"
};
constexpr unsigned char hostFreestanding[] = {
#embed "libPwFreestandingHost.a"
};
#ifdef PW_SHIPS_AARCH64
constexpr unsigned char armLibrary[] = {
#embed "libPwShippedAArch64.a"
};
constexpr unsigned char armFreestanding[] = {
#embed "libPwFreestandingAArch64.a"
};
#endif

} // namespace

Expected<MemoryBufferRef> getRuntime(const Triple &triple,
                                     bool isFreestanding) {
  auto choose = [&](ArrayRef<unsigned char> library,
                    ArrayRef<unsigned char> freestanding) {
    return MemoryBufferRef(toStringRef(isFreestanding ? freestanding : library),
                           "the runtime");
  };
  if (triple.getArch() == Triple(sys::getProcessTriple()).getArch())
    return choose(hostLibrary, hostFreestanding);
#ifdef PW_SHIPS_AARCH64
  if (triple.getArch() == Triple::aarch64)
    return choose(armLibrary, armFreestanding);
#endif
  return createStringError("this build of pw has no runtime for " +
                           triple.getArchName());
}

} // namespace pw

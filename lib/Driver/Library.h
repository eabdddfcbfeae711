// A function of a shared library that pw-compile wrote.

#ifndef PW_LIB_DRIVER_LIBRARY_H
#define PW_LIB_DRIVER_LIBRARY_H

#include "lib/Driver/Callable.h"

namespace pw {

/// The origin of what `--grad` and its kin add, such as "grad 0,1 of main".
std::string describeOrigin(llvm::StringRef kind, llvm::ArrayRef<int64_t> wrt,
                           llvm::StringRef function);

/// Appends a hash of a shared library, by which `loadLibrary` notices damage.
/// The system's loader ignores it, and `strip` drops it.
std::string sealLibrary(std::string bytes);

/// Loads a library and checks its tables. Damage may crash or hang the process.
llvm::Error checkLibraryHere(llvm::StringRef path);

/// Whether a file holds machine code rather than a program.
bool isLibrary(llvm::StringRef path);

/// Chooses the entry as a Program does. With `wrt`, it is the entry's gradient.
llvm::Expected<std::unique_ptr<Callable>>
loadLibrary(llvm::StringRef path, llvm::StringRef entry,
            llvm::ArrayRef<int64_t> wrt, Backend backend);

} // namespace pw

#endif // PW_LIB_DRIVER_LIBRARY_H

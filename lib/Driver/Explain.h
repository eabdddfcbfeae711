// Tells why a program became the kernels that it did, from the notes that the
// passes left on them.

#ifndef PW_LIB_DRIVER_EXPLAIN_H
#define PW_LIB_DRIVER_EXPLAIN_H

#include "lib/Driver/Compile.h"

namespace pw {

llvm::Expected<std::string> explain(Compilation &compilation);

} // namespace pw

#endif // PW_LIB_DRIVER_EXPLAIN_H

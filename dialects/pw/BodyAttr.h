// The attribute that tells the functions which passes write from those of the
// user.

#ifndef PW_DIALECTS_PW_BODYATTR_H
#define PW_DIALECTS_PW_BODYATTR_H

#include "llvm/ADT/StringRef.h"

namespace pw {

/// On a function that a pass wrote as the body of a loop or a branch. It is
/// erased as soon as nothing refers to it.
constexpr llvm::StringLiteral bodyAttrName = "pw.body";

} // namespace pw

#endif // PW_DIALECTS_PW_BODYATTR_H

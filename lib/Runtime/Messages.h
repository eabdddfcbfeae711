// What the message that compiled code leaves in its frame stands for.

#ifndef PW_LIB_RUNTIME_MESSAGES_H
#define PW_LIB_RUNTIME_MESSAGES_H

#include "lib/Runtime/Error.h"

namespace pw::runtime {

/// The message of a bad index ends with a `{}` for the size.
inline Status classifyMessage(const char *text) {
  char last = 0;
  while (*text)
    last = *text++;
  return last == '}' ? Status::BadIndex : Status::Failed;
}

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_MESSAGES_H

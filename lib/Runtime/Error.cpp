#include "lib/Runtime/Error.h"

#include <cstdarg>
#include <cstdio>

namespace pw::runtime {
namespace {

constinit thread_local char message[2048];

} // namespace

bool fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return false;
}

const char *getError() { return message; }

} // namespace pw::runtime

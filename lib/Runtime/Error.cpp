#include "lib/Runtime/Error.h"

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace pw::runtime {
namespace {

constinit thread_local char message[2048];
constinit thread_local Status lastStatus = Status::Failed;

} // namespace

bool fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  lastStatus = Status::Failed;
  return false;
}

bool fail(Status status, const char *text) {
  fail("%s", text);
  lastStatus = status;
  return false;
}

void reportLostArguments() {
  size_t length = std::strlen(message);
  std::snprintf(message + length, sizeof message - length, "%s", lostArguments);
}

const char *getError() { return message; }

Status getStatus() { return lastStatus; }

} // namespace pw::runtime

// A function of the runtime that fails returns false or null, and leaves a
// message for its thread.

#ifndef PW_LIB_RUNTIME_ERROR_H
#define PW_LIB_RUNTIME_ERROR_H

namespace pw::runtime {

/// Sets the message as printf would, and returns false.
[[gnu::format(printf, 1, 2), gnu::cold]] bool fail(const char *format, ...);

const char *getError();

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_ERROR_H

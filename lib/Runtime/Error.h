// A function of the runtime that fails returns false or null, and leaves a
// message and a status for its thread.

#ifndef PW_LIB_RUNTIME_ERROR_H
#define PW_LIB_RUNTIME_ERROR_H

#include <cstdint>

namespace pw::runtime {

/// The failures that a caller may want to tell apart. C sees these numbers.
enum class Status : uint8_t { Failed = 1, BadIndex, Interrupted, NotFinite };

/// Sets the message as printf would, and returns false.
[[gnu::format(printf, 1, 2), gnu::cold]] bool fail(const char *format, ...);
[[gnu::cold]] bool fail(Status status, const char *text);
/// How a message ends if the arguments which host results are lost.
inline constexpr const char *lostArguments =
    "; the arguments that were donated to hold results in place may be partly "
    "overwritten, so their values are lost";
/// Adds that to the last message.
[[gnu::cold]] void reportLostArguments();

const char *getError();
Status getStatus();

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_ERROR_H

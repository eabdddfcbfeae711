// The whole runtime of a freestanding object, but for Matmul.cpp. It has no
// threads, no memory of its own, no messages and no C library.
//
// The words of a call are those of Library.cpp, and then the address and the
// bytes of the scratch memory. Those of pwrt_shapes end with where to write how
// many bytes a call needs.

#include "lib/Runtime/Arithmetic.h"
#include "lib/Runtime/Call.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Messages.h"

#include <bit>

using namespace pw::runtime;

// LLVM's code generator may call these. pw-compile keeps them private.
extern "C" {

void *memcpy(void *__restrict to, const void *__restrict from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    static_cast<char *>(to)[i] = static_cast<const char *>(from)[i];
  return to;
}

void *memset(void *to, int value, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    static_cast<char *>(to)[i] = static_cast<char>(value);
  return to;
}
}

namespace {

constexpr int refused = static_cast<int>(Status::Failed);

class BareCall {
public:
  BareCall(const pwrt_function &function, const int64_t *words, int64_t *frame,
           Extent *extents)
      : function(function), words(words), frame(frame), extents(extents),
        sizes(frame + PW_FRAME_HEADER + function.arguments + function.results) {
  }

  int inferShapes() {
    if (!prepare(false))
      return refused;
    for (int64_t result = 0; result < function.results; ++result) {
      int64_t rank = function.types[function.arguments + result].rank;
      if (auto *shape = std::bit_cast<int64_t *>(*words++))
        memcpy(shape, sizes, rank * sizeof(int64_t));
      sizes += rank;
    }
    if (auto *bytes = std::bit_cast<int64_t *>(*words))
      *bytes = getScratchBytes();
    return 0;
  }

  int call() {
    if (!prepare(true))
      return refused;
    int64_t count = function.arguments + function.results;
    for (int64_t result = function.arguments; result < count; ++result)
      if (!locate(result, *words++) || meetsEarlier(result))
        return refused;
    extents[count] = {words[0], words[0] + getScratchBytes(), 1, -1};
    if (getScratchBytes() &&
        (!words[0] || words[1] < getScratchBytes() || meetsEarlier(count)))
      return refused;
    frame[PW_FRAME_SCRATCH] =
        (words[0] + PW_ALIGNMENT - 1) & -int64_t{PW_ALIGNMENT};

    for (int64_t result = function.arguments; result < count; ++result) {
      auto [begin, end, width, host] = extents[result];
      if (host < 0 || extents[host].begin == begin)
        continue;
      memcpy(std::bit_cast<void *>(begin),
             std::bit_cast<void *>(extents[host].begin), end - begin);
      frame[PW_FRAME_HEADER + host] = begin;
    }
    frame[PW_FRAME_MESSAGE] = 0;
    DefaultArithmetic modes;
    function.codes->run(frame);
    const auto *message =
        reinterpret_cast<const char *>(frame[PW_FRAME_MESSAGE]);
    return message ? static_cast<int>(pw::runtime::classifyMessage(message))
                   : 0;
  }

private:
  /// With room to align it.
  int64_t getScratchBytes() const {
    int64_t bytes = frame[PW_FRAME_SCRATCH_BYTES];
    return bytes ? bytes + PW_ALIGNMENT - 1 : 0;
  }

  bool prepare(bool haveAddresses) {
    for (int64_t number = 0; number < function.arguments; ++number) {
      const pwrt_type &type = function.types[number];
      int64_t address = haveAddresses ? *words++ : PW_ALIGNMENT;
      for (int64_t axis = 0; axis < type.rank; ++axis)
        sizes[axis] = type.shape[axis] < 0 ? *words++ : type.shape[axis];
      if (!locate(number, address))
        return false;
    }
    frame[PW_FRAME_THREADS] = 1;
    return !function.codes->prepare(frame);
  }

  /// Takes the tensor's shape from the next sizes of the frame.
  bool locate(int64_t number, int64_t address) {
    const pwrt_type &type = function.types[number];
    frame[PW_FRAME_HEADER + number] = address;
    if (measure(type, sizes, address, extents[number]))
      return false;
    sizes += type.rank;
    auto [begin, end, width, host] = extents[number];
    return begin == end || (begin && !(begin & (width - 1)));
  }

  /// There is nowhere to copy an argument to, so nothing may overwrite one.
  bool meetsEarlier(int64_t number) const {
    const Extent &own = extents[number];
    for (int64_t other = 0; other < number; ++other)
      if (own.overlaps(extents[other]) &&
          !(own.host == other && own.begin == extents[other].begin))
        return true;
    return false;
  }

  const pwrt_function &function;
  const int64_t *words;
  int64_t *frame;
  Extent *extents;
  int64_t *sizes;
};

int enter(const pwrt_function &function, const int64_t *words,
          int (BareCall::*action)()) {
  size_t tensors = function.arguments + function.results;
  auto *frame = static_cast<int64_t *>(__builtin_alloca(
      (PW_FRAME_HEADER + tensors * (1 + PW_MAX_RANK)) * sizeof(int64_t)));
  auto *extents =
      static_cast<Extent *>(__builtin_alloca((tensors + 1) * sizeof(Extent)));
  return (BareCall(function, words, frame, extents).*action)();
}

} // namespace

int pwrt_call(pwrt_function *function, const int64_t *words) {
  return enter(*function, words, &BareCall::call);
}

int pwrt_shapes(pwrt_function *function, const int64_t *words) {
  return enter(*function, words, &BareCall::inferShapes);
}

void pwrt_parallel(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                   int64_t, int64_t) {
  kernel(captures, 0, chunks, 0);
#if defined(__x86_64__)
  // The kernel may have made streaming stores.
  __builtin_ia32_sfence();
#endif
}

void pwrt_ordered(pwrt_kernel kernel, const int64_t *captures, int64_t chunks,
                  int64_t, int64_t, int64_t) {
  kernel(captures, 0, chunks, 0);
}

void pwrt_begin_turn(int64_t) {}

void pwrt_end_turn(int64_t) {}

void pwrt_bad_index(int64_t frame, int64_t message, int64_t, int64_t) {
  std::bit_cast<int64_t *>(frame)[PW_FRAME_MESSAGE] = message;
}

int64_t pwrt_interrupted(void) { return 0; }

void pwrt_poll(void) {}

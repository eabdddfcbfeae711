// What the functions of a generated header do. Their words are, for each
// argument, its address and its `?` sizes; then each result's address; then,
// for a GPU, the device and the stream.

#include "lib/Runtime/Call.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Threads.h"

#include <algorithm>
#include <alloca.h>
#include <atomic>
#include <bit>
#include <cinttypes>
#include <cstdlib>
#include <new>

namespace pw::runtime {
namespace {

constinit std::atomic<int64_t> chosenThreads = 0;

int64_t getThreads() {
  int64_t threads = chosenThreads.load(std::memory_order_relaxed);
  return threads ? threads : getDefaultThreads();
}

/// What the first call finds out. It lasts as long as the library.
struct State {
  const pwrt_code &code;
  cuda::Module kernels;
};

State *getState(pwrt_function &function) {
  std::atomic_ref<void *> shared(function.state);
  void *state = shared.load(std::memory_order_acquire);
  if (state)
    return static_cast<State *>(state);
  const pwrt_code *code = selectCode(function);
  if (!code)
    return nullptr;
  void *memory = std::malloc(sizeof(State));
  if (!memory) {
    fail("there is not enough memory");
    return nullptr;
  }
  auto *own = new (memory) State{*code, cuda::Module(code->image)};
  if (shared.compare_exchange_strong(state, own))
    return own;
  std::free(memory);
  return static_cast<State *>(state);
}

class LibraryCall {
public:
  LibraryCall(const pwrt_function &function, const int64_t *words,
              int64_t *frame, Extent *extents)
      : function(function), words(words), frame(frame), extents(extents),
        sizes(frame + PW_FRAME_HEADER + function.arguments + function.results) {
  }

  bool inferShapes(State &state) {
    if (!readArguments(false) || !prepare(state.code, frame, 1))
      return false;
    for (const pwrt_type &type :
         std::span(function.types + function.arguments, function.results)) {
      if (auto *shape = std::bit_cast<int64_t *>(*words++))
        std::copy_n(sizes, type.rank, shape);
      sizes += type.rank;
    }
    return true;
  }

  bool call(State &state, DeviceRunner runner) {
    if (!readArguments(true) || !prepare(state.code, frame, getThreads()))
      return false;
    for (int64_t result = 0; result < function.results; ++result)
      if (!locate(function.arguments + result, *words++))
        return false;
    std::span arguments(extents, function.arguments),
        results(extents + function.arguments, function.results);
    if (!state.code.image)
      return runOnHost(state.code, frame, arguments, results);
    // Only where static libraries of two versions share one runtime.
    if (!runner)
      return fail("@%s is for a GPU, and must be compiled again",
                  function.name);
    return runner(state.code, state.kernels, frame, arguments, results, words);
  }

private:
  bool readArguments(bool haveAddresses) {
    for (int64_t number = 0; number < function.arguments; ++number) {
      const pwrt_type &type = function.types[number];
      // Without data, any address but null will do.
      int64_t address = haveAddresses ? *words++ : PW_ALIGNMENT;
      for (int64_t axis = 0; axis < type.rank; ++axis)
        sizes[axis] = type.shape[axis] < 0 ? *words++ : type.shape[axis];
      if (!locate(number, address))
        return false;
    }
    return true;
  }

  /// Takes the tensor's shape from the next sizes of the frame.
  bool locate(int64_t number, int64_t address) {
    const pwrt_type &type = function.types[number];
    Extent &extent = extents[number];
    if (const int64_t *size = measure(type, sizes, address, extent))
      return fail("%s of @%s cannot have a size of %" PRId64, type.name,
                  function.name, *size);
    if (!address && extent.end)
      return fail("%s of @%s is null", type.name, function.name);
    sizes += type.rank;
    frame[PW_FRAME_HEADER + number] = address;
    return true;
  }

  const pwrt_function &function;
  const int64_t *words;
  int64_t *frame;
  Extent *extents;
  int64_t *sizes;
};

template <auto Action>
int enter(pwrt_function &function, const int64_t *words, auto... rest) {
  State *state = getState(function);
  size_t tensors = function.arguments + function.results;
  auto *frame = static_cast<int64_t *>(alloca(
      (PW_FRAME_HEADER + tensors * (1 + PW_MAX_RANK)) * sizeof(int64_t)));
  auto *extents = static_cast<Extent *>(alloca(tensors * sizeof(Extent)));
  if (state &&
      (LibraryCall(function, words, frame, extents).*Action)(*state, rest...))
    return 0;
  return static_cast<int>(getStatus());
}

} // namespace

int callLibrary(pwrt_function &function, const int64_t *words,
                DeviceRunner runner) {
  return enter<&LibraryCall::call>(function, words, runner);
}

} // namespace pw::runtime

using namespace pw::runtime;

int pwrt_call(pwrt_function *function, const int64_t *words) {
  return callLibrary(*function, words, nullptr);
}

int pwrt_shapes(pwrt_function *function, const int64_t *words) {
  return enter<&LibraryCall::inferShapes>(*function, words);
}

const char *pwrt_error(void) { return getError(); }

void pwrt_set_threads(int threads) {
  chosenThreads = std::clamp<int64_t>(threads, 0, maxThreads);
}

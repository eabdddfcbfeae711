// Calls compiled code, as include/pw/abi.h describes.

#ifndef PW_LIB_RUNTIME_FUNCTION_H
#define PW_LIB_RUNTIME_FUNCTION_H

#include "lib/Runtime/Tensor.h"

#include <span>

namespace pw::runtime {

struct Signature {
  std::string name;
  std::vector<TensorType> arguments, results;
  /// For each result, the argument whose buffer it is stored in.
  std::vector<std::optional<size_t>> hosts;

  /// Why the tensors are not arguments of this function; empty if they are.
  std::string check(std::span<const Tensor> inputs) const;
};

struct EntryPoints {
  int64_t (*prepare)(int64_t *frame);
  void (*run)(int64_t *frame);
};

struct Outcome {
  enum Status : uint8_t { Done, RefusedSizes, OutOfMemory };
  Status status = Done;
  std::string message = {};
  std::vector<Tensor> results = {};
  size_t scratchBytes = 0;
};

/// The inputs must pass `signature.check`. Those that host a result are
/// overwritten.
Outcome call(const Signature &signature, EntryPoints entry,
             std::span<const Tensor> inputs, int64_t threads);

/// The cores that this process may use.
int64_t getDefaultThreads();

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_FUNCTION_H

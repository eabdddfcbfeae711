#include "lib/Driver/Benchmark.h"

using namespace llvm;

namespace pw {

Expected<std::vector<Tensor>> copyOverwritten(const Callable &function,
                                              ArrayRef<Tensor> inputs) {
  std::vector<Tensor> own = inputs;
  for (std::optional<size_t> host : function.getSignature().hosts)
    if (host)
      if (Error error = copyTensor(inputs[*host]).moveInto(own[*host]))
        return error;
  return own;
}

Expected<Measurement> benchmark(Callable &function, ArrayRef<Tensor> inputs,
                                const Place &place, int64_t repeat) {
  std::vector<Tensor> own;
  if (Error error = copyOverwritten(function, inputs).moveInto(own))
    return error;
  if (Error error = upload(own, place).moveInto(own))
    return error;
  Call first(function, place);
  if (Error error = first.prepare(getViews(own)))
    return error;

  std::vector<double> times;
  for (int64_t call = -1 - repeat / 5; call < repeat; ++call) {
    Expected<double> time =
        timeWork(place, [&] { return function.call(own, place).takeError(); });
    if (!time)
      return time.takeError();
    if (call >= 0)
      times.push_back(*time);
  }
  sort(times);
  return Measurement{(times[times.size() / 2] + times[(times.size() - 1) / 2]) /
                         2,
                     first.getKernelCount(), first.getScratchBytes()};
}

} // namespace pw

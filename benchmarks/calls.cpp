// Times a whole call on 16 elements, arithmetic included, through a generated
// header and through the C API.

#include "libswiglu.h"
#include "pw/pw.hpp"

#include <benchmark/benchmark.h>

#include <array>
#include <fstream>
#include <sstream>

namespace {

constexpr int64_t shape[]{1, 16};
std::array<float, 16> gate{1, 2, 3}, up{4, 5, 6}, result;

void throughTheHeader(benchmark::State &state) {
  while (state.KeepRunning())
    if (swiglu_main(gate.data(), 1, 16, up.data(), 1, 16, result.data()))
      state.SkipWithError(swiglu_error());
}
BENCHMARK(throughTheHeader);

void throughTheJit(benchmark::State &state) {
  using pw::api::view;
  std::stringstream source;
  source << std::ifstream(PW_SOURCE).rdbuf();
  pw::api::Function function = pw::api::Module(source.str()).lookup();
  std::array inputs{view(gate.data(), 2, shape), view(up.data(), 2, shape)};
  std::array results{view(result.data(), 2, shape)};
  function.infer({inputs.begin(), inputs.end()});
  while (state.KeepRunning())
    if (!function.call(inputs, results))
      state.SkipWithError(pw_error());
}
BENCHMARK(throughTheJit);

} // namespace

BENCHMARK_MAIN();

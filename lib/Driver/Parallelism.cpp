// A call is a sequence of serial stretches and kernels. A kernel's span is that
// of its longest chunk, and a chunk is again such a sequence. A kernel that the
// runtime finds too small to share is part of the stretch around it. Where
// chunks take turns, a chunk's span includes its wait for the one before.
//
// Every call on the same inputs has the same stretches. Each takes the least of
// its times, since one disturbed chunk would otherwise become the longest.

#include "lib/Driver/Parallelism.h"

#include "lib/Driver/Benchmark.h"
#include "lib/Runtime/Arithmetic.h"
#include "lib/Runtime/Job.h"
#include "lib/Runtime/System.h"
#include "lib/Runtime/Threads.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;

namespace pw {
namespace {

/// Beyond this, neighbouring chunks are timed as one.
constexpr int64_t maxTimedChunks = 4096;
/// The calls beyond the least number are made only while there is time.
constexpr int minCalls = 4, maxCalls = 30;
constexpr int64_t budgetNanoseconds = 300'000'000;

class Recorder : runtime::JobRunner {
public:
  Recorder()
      : JobRunner{[](JobRunner &self, const runtime::Job &job) {
                    static_cast<Recorder &>(self).runChunks(job);
                  },
                  [](JobRunner &self, int64_t section, bool begins) {
                    static_cast<Recorder &>(self).takeTurn(section, begins);
                  }} {}

  /// The result holds the least times of all calls so far.
  Expected<Parallelism> record(function_ref<Error()> call) {
    JobRunner *before = runtime::setJobRunner(this);
    scope_exit restore([&] { runtime::setJobRunner(before); });
    Parallelism found;
    parts = &found.parts;
    position = 0;
    start = runtime::getNanoseconds();
    if (Error error = call())
      return error;
    startPart();
    for (WorkAndSpan part : found.parts) {
      found.call.work += part.work;
      found.call.span += part.span;
    }
    return found;
  }

  void startPart() {
    endStretch();
    parts->push_back(std::exchange(sequence, {}));
  }

private:
  /// The time between two readings of the clock with nothing between them.
  static int64_t measureClock() {
    int64_t least = INT64_MAX;
    for (int round = 0; round < 1000; ++round) {
      int64_t first = runtime::getNanoseconds();
      least = std::min(least, runtime::getNanoseconds() - first);
    }
    return least;
  }

  void endStretch() {
    auto time = static_cast<float>(
        std::max<int64_t>(runtime::getNanoseconds() - start - clockTime, 0));
    if (position == least.size())
      least.push_back(time);
    time = least[position] = std::min(least[position], time);
    ++position;
    sequence.work += time;
    sequence.span += time;
    start = runtime::getNanoseconds();
  }

  void takeTurn(int64_t section, bool begins) {
    endStretch();
    if (begins)
      sequence.span = std::max(sequence.span, turnEnds[section]);
    else
      turnEnds[section] = sequence.span;
  }

  void runChunks(const runtime::Job &job) {
    runtime::DefaultArithmetic arithmetic;
    endStretch();
    WorkAndSpan around = std::exchange(sequence, {});
    SaveAndRestore ownTurns(turnEnds, {});
    double longest = 0;
    int64_t step = divideCeilSigned(job.chunks, maxTimedChunks);
    for (int64_t begin = 0; begin < job.chunks; begin += step) {
      job.run(begin, std::min(begin + step, job.chunks), 0);
      endStretch();
      around.work += sequence.work;
      longest = std::max(longest, std::exchange(sequence, {}).span);
    }
    runtime::drainStores();
    sequence = {around.work, around.span + longest};
  }

  int64_t clockTime = measureClock(), start = 0;
  /// Of each stretch, in the order of the call.
  std::vector<float> least;
  size_t position = 0;
  /// Of the innermost chunk or part, so far.
  WorkAndSpan sequence;
  /// For each section of the innermost kernel, when its latest turn would end
  /// if all chunks started together.
  std::array<double, PW_MAX_SECTIONS> turnEnds{};
  std::vector<WorkAndSpan> *parts = nullptr;
};

thread_local Recorder *currentRecorder = nullptr;

} // namespace

Expected<Parallelism> Parallelism::measure(Callable &function,
                                           ArrayRef<Tensor> inputs) {
  Recorder recorder;
  SaveAndRestore recording(currentRecorder, &recorder);
  Parallelism found;
  int64_t deadline = runtime::getNanoseconds() + budgetNanoseconds;
  for (int call = 0; call < minCalls ||
                     (call < maxCalls && runtime::getNanoseconds() < deadline);
       ++call) {
    Expected<std::vector<Tensor>> own = copyOverwritten(function, inputs);
    if (!own)
      return own.takeError();
    if (Error error =
            recorder.record([&] { return function.call(*own, {}).takeError(); })
                .moveInto(found))
      return error;
  }
  return found;
}

void Parallelism::startPart() {
  if (currentRecorder)
    currentRecorder->startPart();
}

} // namespace pw

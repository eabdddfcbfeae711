#include "lib/Runtime/Job.h"

#include <algorithm>
#include <csetjmp>
#include <utility>

namespace pw::runtime {
namespace {

/// The cycles between two chances to interrupt. The estimate of the work may be
/// a hundred times too low.
constexpr int64_t maxWorkPerSlice = 4'000'000;

/// Where pwrt_poll leaves this thread's chunk for, or null. It skips only
/// frames of generated code, which own nothing.
constinit thread_local std::jmp_buf *chunkExit = nullptr;

void runInSlices(const Job &job, int64_t begin, int64_t end, int64_t thread) {
  std::jmp_buf exit;
  chunkExit = &exit;
  // NOLINTNEXTLINE(cert-err52-cpp, modernize-avoid-setjmp-longjmp)
  if (setjmp(exit))
    return;
  int64_t step =
      std::max<int64_t>(job.chunks / (job.work / maxWorkPerSlice), 1);
  for (; begin < end && !job.scope->poll(); begin += step)
    job.kernel(job.captures, begin, std::min(begin + step, end), thread);
}

} // namespace

void Job::runInScope(int64_t begin, int64_t end, int64_t thread) const {
  InterruptScope *own = InterruptScope::setCurrent(scope);
  std::jmp_buf *outer = std::exchange(chunkExit, nullptr);
  if (work <= maxWorkPerSlice)
    kernel(captures, begin, end, thread);
  else
    runInSlices(*this, begin, end, thread);
  chunkExit = outer;
  InterruptScope::setCurrent(own);
}

} // namespace pw::runtime

void pwrt_poll(void) {
  using namespace pw::runtime;
  // NOLINTNEXTLINE(cert-err52-cpp, modernize-avoid-setjmp-longjmp)
  if (isInterrupted() && chunkExit)
    std::longjmp(*chunkExit, 1);
}

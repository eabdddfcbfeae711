#include "lib/Driver/DeviceMarks.h"

#include "lib/IO/Status.h"

namespace pw {

DeviceMarks::~DeviceMarks() {
  for (runtime::cuda::Handle event : events)
    driver.cuEventDestroy(event);
}

void DeviceMarks::add(runtime::cuda::Launcher &launcher) {
  // The call itself reports a failure of the launcher.
  if (status || !launcher.flush())
    return;
  runtime::cuda::Handle event = nullptr;
  status = driver.cuEventCreate(&event, 0);
  if (status)
    return;
  events.push_back(event);
  status = driver.cuEventRecord(event, handle);
}

llvm::Expected<std::vector<double>> DeviceMarks::read() {
  if (!*this || !wait())
    return takeRuntimeError();
  std::vector<double> times(events.size());
  // From one to the next, since a float could not tell late ones apart.
  for (size_t next = 1; next < events.size() && !status; ++next) {
    float milliseconds = 0;
    status = driver.cuEventElapsedTime(&milliseconds, events[next - 1],
                                       events[next]);
    times[next] = times[next - 1] + 1e3 * milliseconds;
  }
  if (status)
    return makeError("CUDA cannot time the kernels (error {0})", status);
  return times;
}

} // namespace pw

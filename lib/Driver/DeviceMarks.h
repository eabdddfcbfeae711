// Points in a device's work, whose times are read once it has ended.

#ifndef PW_LIB_DRIVER_DEVICEMARKS_H
#define PW_LIB_DRIVER_DEVICEMARKS_H

#include "lib/Driver/Device.h"

namespace pw {

/// It makes the device current for its lifetime.
class DeviceMarks : runtime::cuda::Stream {
public:
  explicit DeviceMarks(const Place &place)
      : Stream(*place.device, place.stream) {}
  ~DeviceMarks();

  /// Follows all that the launcher has been given.
  void add(runtime::cuda::Launcher &launcher);
  /// In microseconds from the first.
  llvm::Expected<std::vector<double>> read();

private:
  std::vector<runtime::cuda::Handle> events;
  /// CUDA's first error.
  int status = 0;
};

} // namespace pw

#endif // PW_LIB_DRIVER_DEVICEMARKS_H

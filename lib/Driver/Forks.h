// A child of `fork` has only the thread that forked. Whatever another thread
// was doing stays half done in it, with its locks held for ever.

#ifndef PW_LIB_DRIVER_FORKS_H
#define PW_LIB_DRIVER_FORKS_H

namespace pw {

/// While one exists, `fork` waits. Any number of threads may have any number.
class DeferredForks {
public:
  DeferredForks();
  ~DeferredForks();
  DeferredForks(const DeferredForks &) = delete;

  /// Waits as `fork` would.
  static void waitForAll();
};

} // namespace pw

#endif // PW_LIB_DRIVER_FORKS_H

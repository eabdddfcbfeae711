#include "lib/Driver/Child.h"

#include "lib/Driver/CompilerLock.h"
#include "lib/Runtime/Machine.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"

#include <csignal>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;

namespace pw {
namespace {

/// Over ten times what sound input takes, so as to allow for a sanitizer.
constexpr rlim_t baseSeconds = 2, bytesPerSecond = 50'000,
                 baseBytes = 256 << 20, bytesPerByte = 2000;
/// A child that waits for a lock uses no processor time.
constexpr unsigned wallSecondsPerSecond = 30;

void lowerLimit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, value);
  setrlimit(resource, &limit);
}

/// Whatever goes wrong then ends the child, with no word, core file or handler
/// of the host's.
void confine(size_t inputBytes) {
  for (int number = 1; number < NSIG; ++number)
    std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  close(STDERR_FILENO);
  auto leave = [](void *, const char *, bool) { _exit(1); };
  remove_fatal_error_handler();
  install_fatal_error_handler(leave);
  remove_bad_alloc_error_handler();
  install_bad_alloc_error_handler(leave);

  rlim_t seconds = baseSeconds + inputBytes / bytesPerSecond;
  lowerLimit(RLIMIT_CORE, 0);
  lowerLimit(RLIMIT_CPU, seconds);
  alarm(seconds * wallSecondsPerSecond);
  if (int64_t mapped = runtime::getMappedBytes())
    lowerLimit(RLIMIT_AS, mapped + baseBytes + bytesPerByte * inputBytes);
}

/// The length shows whether the child lived to write all of it.
void send(int descriptor, Expected<std::string> result) {
  const char *kind = result ? " text\n" : " error\n";
  std::string text = result ? std::move(*result) : toString(result.takeError());
  raw_fd_ostream(descriptor, false) << text.size() << kind << text;
}

} // namespace

Expected<std::string> runInChild(function_ref<Expected<std::string>()> work,
                                 size_t inputBytes, const Twine &ifLost) {
  // From its first use on, `fork` waits for the lock, so no compile is halfway.
  lockCompiler().unlock();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return errorCodeToError(errnoAsErrorCode());
  pid_t child = fork();
  if (child == 0) {
    // Not in the place of a standard stream that the host has closed.
    int end = fcntl(ends[1], F_DUPFD, 3);
    close(ends[0]);
    confine(inputBytes);
    send(end, work());
    _exit(0);
  }
  close(ends[1]);
  SmallString<0> received;
  consumeError(sys::fs::readNativeFileToEOF(ends[0], received));
  close(ends[0]);
  if (child < 0)
    return work();
  sys::RetryAfterSignal(-1, waitpid, child, nullptr, 0);

  auto [kind, text] = StringRef(received).split('\n');
  if (size_t length = 0;
      kind.consumeInteger(10, length) || length != text.size())
    return createStringError(std::make_error_code(std::errc::owner_dead),
                             ifLost);
  if (kind != " text")
    return createStringError(text);
  return text.str();
}

} // namespace pw

#include "lib/Driver/Child.h"

#include "lib/Driver/Bytecode.h"
#include "lib/Driver/Forks.h"
#include "lib/Driver/Library.h"
#include "lib/Runtime/Machine.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"

#include <csignal>
#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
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

/// A child's arguments are this flag, the task's number and the input's name.
constexpr StringLiteral childFlag = "--pw-child";
/// The socket through which it gets the input's bytes, and answers.
constexpr int channel = 3;
/// What it sends before it looks at the input.
constexpr StringLiteral greeting = "started\n";

std::vector<std::string> &getCommand() {
  static auto *command = new std::vector<std::string>;
  return *command;
}

Expected<std::string> perform(ChildTask task, MemoryBufferRef input) {
  if (task == ChildTask::RewriteBytecode)
    return rewriteBytecodeHere(input);
  if (Error error = checkLibraryHere(input.getBufferIdentifier()))
    return error;
  return "";
}

void lowerLimit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, value);
  setrlimit(resource, &limit);
}

/// Whatever goes wrong then ends the child, with no core file.
void confine(size_t inputBytes) {
  for (int number = 1; number < NSIG; ++number)
    std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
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

/// Gives up if the other process is gone, and raises no SIGPIPE.
void sendAll(int socket, StringRef bytes) {
  while (!bytes.empty()) {
    ssize_t sent = sys::RetryAfterSignal(-1, send, socket, bytes.data(),
                                         bytes.size(), MSG_NOSIGNAL);
    if (sent < 0)
      return;
    bytes = bytes.drop_front(sent);
  }
}

SmallString<0> receiveAll(int socket) {
  SmallString<0> bytes;
  consumeError(sys::fs::readNativeFileToEOF(socket, bytes));
  return bytes;
}

/// Gives the child and this process's end of its socket, or nothing.
std::optional<std::pair<pid_t, int>> spawn(ChildTask task, StringRef name) {
  std::vector<std::string> words = getCommand();
  // Another child with a copy of the far end would hide that ours has died.
  DeferredForks untilFarEndIsClosed;
  std::array<int, 2> ends{};
  if (words.empty() ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return std::nullopt;
  append_values(words, childFlag.str(), std::to_string(static_cast<int>(task)),
                name.str());
  std::vector<char *> arguments(words.size() + 1);
  transform(words, arguments.begin(),
            [](std::string &word) { return word.data(); });

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], channel);
  for (int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  pid_t child = 0;
  int error = posix_spawn(&child, arguments.front(), &actions, nullptr,
                          arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (!error)
    return std::pair(child, ends[0]);
  close(ends[0]);
  return std::nullopt;
}

} // namespace

void setChildCommand(std::vector<std::string> command) {
  getCommand() = std::move(command);
}

void serveIfChild(int argc, char **argv) {
  if (argc != 4 || argv[1] != childFlag)
    return;
  sendAll(channel, greeting);
  SmallString<0> input = receiveAll(channel);
  confine(input.size());
  Expected<std::string> result =
      perform(static_cast<ChildTask>(*argv[2] - '0'), {input, argv[3]});
  const char *kind = result ? " text\n" : " error\n";
  std::string text = result ? std::move(*result) : toString(result.takeError());
  // The length shows whether the child lived to write all of it.
  sendAll(channel, std::to_string(text.size()) + kind);
  sendAll(channel, text);
  _exit(0);
}

Expected<std::string> runInChild(ChildTask task, MemoryBufferRef input,
                                 const Twine &ifLost) {
  SmallString<0> received;
  if (auto started = spawn(task, input.getBufferIdentifier())) {
    auto [child, socket] = *started;
    sendAll(socket, input.getBuffer());
    shutdown(socket, SHUT_WR);
    received = receiveAll(socket);
    close(socket);
    sys::RetryAfterSignal(-1, waitpid, child, nullptr, 0);
  }
  StringRef answer = received;
  if (!answer.consume_front(greeting)) {
    DeferredForks whileInMlir;
    return perform(task, input);
  }
  auto [kind, text] = answer.split('\n');
  if (size_t length = 0;
      kind.consumeInteger(10, length) || length != text.size())
    return createStringError(std::make_error_code(std::errc::owner_dead),
                             ifLost);
  if (kind != " text")
    return createStringError(text);
  return text.str();
}

} // namespace pw

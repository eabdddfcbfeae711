#include "lib/Driver/CompilerLock.h"

#include "lib/Runtime/Interrupt.h"
#include "lib/Runtime/System.h"

#include <atomic>
#include <condition_variable>
#include <utility>

using namespace std::chrono_literals;

namespace pw {
namespace {

std::mutex &getMutex() {
  static std::mutex mutex;
  static std::once_flag once;
  std::call_once(once, [] {
    auto unlock = [] { mutex.unlock(); };
    pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  });
  return mutex;
}

/// A list of what waits for the lock to be destroyed.
struct Garbage {
  std::shared_ptr<void> object;
  Garbage *next;
};
std::atomic<Garbage *> garbage = nullptr;

void collectGarbage() {
  for (Garbage *item = garbage.exchange(nullptr); item;)
    delete std::exchange(item, item->next);
}

/// What a caller shares with the thread that compiles for it.
class Handover {
public:
  explicit Handover(detail::CompilerTask task) : task(std::move(task)) {}

  void run() {
    {
      std::unique_lock lock = lockCompiler();
      if (state != State::Abandoned)
        task([&] { return settle(State::Awaited); });
      task = nullptr;
      collectGarbage();
    }
    std::scoped_lock lock(mutex);
    isDone = true;
    done.notify_one();
  }

  static void *runOnThread(void *data) {
    std::unique_ptr<std::shared_ptr<Handover>> self(
        static_cast<std::shared_ptr<Handover> *>(data));
    runtime::InterruptScope scope(
        [](void *handover) {
          return static_cast<Handover *>(handover)->state == State::Abandoned;
        },
        self->get());
    (*self)->run();
    return nullptr;
  }

  /// False if the caller was interrupted before the task had its result.
  bool wait() {
    std::unique_lock lock(mutex);
    while (!done.wait_for(lock, 10ms, [&] { return isDone; })) {
      lock.unlock();
      if (runtime::isInterrupted() && settle(State::Abandoned))
        return false;
      lock.lock();
    }
    return true;
  }

private:
  enum class State : uint8_t { Open, Awaited, Abandoned };

  bool settle(State outcome) {
    State open = State::Open;
    return state.compare_exchange_strong(open, outcome);
  }

  detail::CompilerTask task;
  std::atomic<State> state = State::Open;
  std::mutex mutex;
  std::condition_variable done;
  bool isDone = false;
};

} // namespace

std::unique_lock<std::mutex> lockCompiler() {
  return std::unique_lock(getMutex());
}

void detail::runCompilerTask(CompilerTask task) {
  auto handover = std::make_shared<Handover>(std::move(task));
  if (!runtime::InterruptScope::getCurrent())
    return handover->run();
  auto *shared = new std::shared_ptr(handover);
  if (!runtime::startThread(Handover::runOnThread, shared))
    Handover::runOnThread(shared);
  // An abandoned task must end before LLVM's globals are destroyed.
  if (!handover->wait())
    std::atexit([] { lockCompiler().unlock(); });
}

void destroyInCompiler(std::shared_ptr<void> object) {
  auto *item = new Garbage{std::move(object), garbage};
  while (!garbage.compare_exchange_weak(item->next, item))
    ;
  if (std::unique_lock lock{getMutex(), std::try_to_lock})
    collectGarbage();
}

} // namespace pw

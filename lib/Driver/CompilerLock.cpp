#include "lib/Driver/CompilerLock.h"

#include "lib/Runtime/Interrupt.h"
#include "lib/Runtime/System.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>

using namespace std::chrono_literals;

namespace pw {

struct CompilerLock::State {
  /// A list of what waits for the lock to be destroyed.
  struct Garbage {
    std::shared_ptr<void> object;
    Garbage *next;
  };

  /// Garbage may come after the last look at it, and before the unlocking.
  void collectAndUnlock() {
    do {
      for (Garbage *item = garbage.exchange(nullptr); item;)
        delete std::exchange(item, item->next);
      mutex.unlock();
    } while (garbage && mutex.try_lock());
  }

  std::mutex mutex;
  std::atomic<Garbage *> garbage = nullptr;
};

CompilerLock::CompilerLock() : state(std::make_shared<State>()) {}

CompilerLock::Guard::Guard(const CompilerLock &lock) : state(lock.state) {
  state->mutex.lock();
}

CompilerLock::Guard::~Guard() { state->collectAndUnlock(); }

void CompilerLock::destroy(std::shared_ptr<void> object) const {
  DeferredForks deferred;
  // The object may own this handle.
  std::shared_ptr<State> kept = state;
  auto *item = new State::Garbage{std::move(object), kept->garbage};
  while (!kept->garbage.compare_exchange_weak(item->next, item))
    ;
  if (kept->mutex.try_lock())
    kept->collectAndUnlock();
}

namespace {

/// What a caller shares with the thread that compiles for it.
class Handover {
public:
  Handover(CompilerLock compilerLock, detail::CompilerTask task)
      : compilerLock(std::move(compilerLock)), task(std::move(task)) {}

  void run() {
    {
      CompilerLock::Guard guard(compilerLock);
      if (state != State::Abandoned)
        task([&] { return settle(State::Awaited); });
      task = nullptr;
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

  CompilerLock compilerLock;
  detail::CompilerTask task;
  std::atomic<State> state = State::Open;
  std::mutex mutex;
  std::condition_variable done;
  bool isDone = false;
};

} // namespace

void detail::runCompilerTask(const CompilerLock &lock, CompilerTask task) {
  auto handover = std::make_shared<Handover>(lock, std::move(task));
  if (!runtime::InterruptScope::getCurrent())
    return handover->run();
  auto *shared = new std::shared_ptr(handover);
  if (!runtime::startThread(Handover::runOnThread, shared))
    Handover::runOnThread(shared);
  // An abandoned task must end before LLVM's globals are destroyed.
  if (!handover->wait())
    std::atexit(DeferredForks::waitForAll);
}

} // namespace pw

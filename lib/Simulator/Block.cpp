// Each thread is a coroutine that stops where it needs other threads. A warp
// runs as far as it can before the next one starts, which is the order that a
// missing barrier likes least.

#include "lib/Simulator/Block.h"

#include "lib/Simulator/Execution.h"
#include "lib/Simulator/Simulator.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Allocator.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>

using namespace llvm;

namespace pw::simulator {
namespace {

/// Programs repeat the same few statements, so these are kept for good.
const Statement &getStatement(StringRef text) {
  static auto *statements = new StringMap<Statement>;
  auto [entry, isNew] = statements->try_emplace(text);
  if (isNew)
    entry->second = cantFail(Statement::parse(text));
  return entry->second;
}

class BlockRunner : BlockState {
public:
  BlockRunner(const Launch &launch, Memory &memory, Clock &clock)
      : BlockState{memory, clock}, launch(launch),
        threads(launch.x * launch.y) {}

  std::string run() {
    running = this;
    clock.startLaunch();
    memory.setSharedArrays(launch.kernel, launch.dynamicBytes);
    for (block = 0; block < launch.blocks; ++block) {
      runBlock();
      if (!fault.empty())
        return formatv("thread {0} of block {1} of {2} {3}", culprit, block,
                       launch.kernel.name, fault);
    }
    return {};
  }

  static int64_t readRegister(int64_t which) {
    const Launch &launch = running->launch;
    int64_t thread = running->clock.now.thread;
    return std::array{thread % launch.x,
                      thread / launch.x,
                      running->block,
                      launch.x,
                      launch.y,
                      launch.blocks,
                      thread % int64_t{warpSize}}[which];
  }

  /// After a fault, the thread goes on with memory of no consequence.
  static int64_t access(int64_t base, int64_t address, int64_t bytes,
                        int64_t alignment, int64_t use) {
    if (static_cast<Use>(use) == Use::Atomic &&
        static_cast<uint64_t>(address - getWindow()) >= windowBytes)
      running->clock.passGlobalAtomic(address);
    return running->check(
               {base, address, bytes, alignment, static_cast<Use>(use)})
               ? address
               : std::bit_cast<int64_t>(running->nowhere.data());
  }

  static int64_t allocateFrame(int64_t bytes) {
    return std::bit_cast<int64_t>(running->frames.Allocate(bytes, Align(64)));
  }

  static int64_t getWindow() { return running->memory.getWindow(); }

  /// Runs the statement at once if one thread can. Otherwise the thread
  /// suspends next.
  static int64_t reachStatement(int64_t address, int64_t registers,
                                int64_t base) {
    auto *site = std::bit_cast<Site *>(address);
    if (!site->statement)
      site->statement = &getStatement(site->text);
    Thread &thread = running->threads[running->clock.now.thread];
    thread.registers = std::bit_cast<uint64_t *>(registers);
    thread.base = base;
    if (site->statement->scope == Scope::Thread)
      running->execute(*site->statement, thread);
    else
      thread.site = site;
    return 0;
  }

private:
  size_t countThreads(Scope scope) const {
    return std::array{size_t{1}, warpSize, 4 * warpSize,
                      threads.size()}[static_cast<size_t>(scope)];
  }

  void execute(const Statement &statement, MutableArrayRef<Thread> group) {
    for (const Operation &operation : statement.operations) {
      clock.now.scope = operation.meaning.scope;
      size_t count = countThreads(clock.now.scope);
      for (size_t first = 0; first < group.size(); first += count) {
        clock.now.thread = group[first].number;
        if (first + count > group.size()) {
          report("runs " + operation.opcode +
                 " in a warp or a warpgroup that is not full");
          break;
        }
        Execution execution{*this, operation, group.slice(first, count)};
        if ((execution.read(operation.guard, 0) == 0) == operation.isNegated)
          operation.meaning.run(execution);
      }
    }
    clock.now.scope = Scope::Thread;
  }

  void advance(Thread &thread) {
    clock.now.thread = thread.number;
    if (std::exchange(thread.site, nullptr))
      launch.kernel.resume(thread.coroutine);
    else
      thread.coroutine = launch.kernel.start(launch.parameters);
    if (!thread.site && !thread.copies.empty())
      report("ends with a cp.async that it has not waited for");
  }

  bool areTogether(ArrayRef<Thread> group) {
    const Thread *stray = find_if(group, [&](const Thread &thread) {
      return thread.site != group.front().site;
    });
    if (stray != group.end()) {
      clock.now.thread = stray->number;
      report("misses a barrier or a shuffle that other threads wait at");
    }
    return fault.empty();
  }

  /// Until the threads of one scope have ended, or wait for others.
  void runGroup(Scope scope, MutableArrayRef<Thread> group) {
    if (scope == Scope::Thread)
      return advance(group.front());
    auto narrower = static_cast<Scope>(static_cast<int>(scope) - 1);
    size_t count = countThreads(narrower);
    for (;;) {
      for (size_t first = 0; first < group.size(); first += count)
        runGroup(narrower, group.drop_front(first).take_front(count));
      const Site *site = group.front().site;
      if (!areTogether(group) || !site || site->statement->scope != scope)
        return;
      execute(*site->statement, group);
    }
  }

  void runBlock() {
    frames.Reset();
    memory.clearSharedArrays();
    for (auto [number, thread] : enumerate(threads))
      thread.number = number;
    clock.startBlock(block);
    runGroup(Scope::Block, threads);
  }

  static inline BlockRunner *running = nullptr;

  const Launch &launch;
  std::vector<Thread> threads;
  BumpPtrAllocatorImpl<MallocAllocator, 1 << 20> frames;
  int64_t block = 0;
  alignas(64) std::array<std::byte, 64> nowhere{};
};

} // namespace

std::string runBlocks(const Launch &launch, Memory &memory, Clock &clock) {
  return BlockRunner(launch, memory, clock).run();
}

ArrayRef<std::pair<StringRef, void *>> getHooks() {
  auto hook = [](StringRef name, auto *function) {
    return std::pair(name, reinterpret_cast<void *>(function));
  };
  static const std::array hooks{
      hook("pwsim_register", BlockRunner::readRegister),
      hook("pwsim_access", BlockRunner::access),
      hook("pwsim_frame", BlockRunner::allocateFrame),
      hook("pwsim_window", BlockRunner::getWindow),
      hook("pwsim_statement", BlockRunner::reachStatement)};
  return hooks;
}

} // namespace pw::simulator

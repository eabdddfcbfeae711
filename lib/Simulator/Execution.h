// What an interpreted instruction sees of the block that runs it.

#ifndef PW_LIB_SIMULATOR_EXECUTION_H
#define PW_LIB_SIMULATOR_EXECUTION_H

#include "lib/Simulator/Statement.h"
#include "llvm/ADT/ArrayRef.h"

#include <bit>

namespace pw::simulator {

struct Thread {
  /// A cp.async that it has not waited for.
  struct Copy {
    int64_t address, bytes, group;
  };

  uint16_t number = 0;
  void *coroutine = nullptr;
  /// Where it waits for other threads. Null once it has ended.
  const Site *site = nullptr;
  /// Those of its statement.
  uint64_t *registers = nullptr;
  /// The pointer that the statement's global address came from, or 0.
  int64_t base = 0;
  std::vector<Copy> copies;
  int64_t committedGroups = 0;
};

struct BlockState {
  /// Keeps the first fault, and blames the clock's thread.
  void report(const llvm::Twine &what) {
    if (!fault.empty())
      return;
    fault = what.str();
    culprit = clock.now.thread;
  }
  bool check(const Access &access) {
    std::string wrong = memory.check(access, clock);
    if (!wrong.empty())
      report(wrong);
    return wrong.empty();
  }

  Memory &memory;
  Clock &clock;
  std::string fault = {};
  uint32_t culprit = 0;
};

/// One instruction, on the threads of its scope. They are its lanes.
class Execution {
public:
  uint64_t read(size_t operand, size_t lane = 0) const {
    return read(operation.operands[operand], lane);
  }
  uint64_t read(Operand operand, size_t lane) const {
    return operand.constant +
           (operand.number ? threads[lane].registers[*operand.number] : 0);
  }
  template <typename T>
  T readAs(size_t operand, size_t lane = 0) const {
    if constexpr (sizeof(T) == 8)
      return std::bit_cast<T>(read(operand, lane));
    else
      return std::bit_cast<T>(static_cast<uint32_t>(read(operand, lane)));
  }
  void write(size_t operand, size_t lane, uint64_t value) const {
    threads[lane].registers[*operation.operands[operand].number] = value;
  }

  /// Null after a fault. The address is aligned to the bytes.
  std::byte *accessShared(uint32_t offset, int64_t bytes, Use use) const {
    if (offset >= windowBytes) {
      block.report("uses an address past the end of shared memory");
      return nullptr;
    }
    int64_t address = block.memory.getWindow() + offset;
    return block.check({address, address, bytes, bytes, use})
               ? std::bit_cast<std::byte *>(address)
               : nullptr;
  }

  BlockState &block;
  const Operation &operation;
  llvm::MutableArrayRef<Thread> threads;
};

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_EXECUTION_H

// Runs one warp of a kernel, to count what it does.
//
// Integers are computed exactly, so addresses, masks and the lengths of loops
// are the real ones. Data is made up. Every float is a number near 1, which
// avoids the slow paths of functions as real data does. An integer in memory is
// random, within what was stored in its buffer or what code compares it with.
// Keys that were sorted come in runs.
//
// A long loop is sampled: a few of its steps run, and each stands for several.

#ifndef PW_LIB_ESTIMATE_WARP_H
#define PW_LIB_ESTIMATE_WARP_H

#include "lib/Estimate/Recording.h"
#include "lib/Estimate/ThreadCode.h"

namespace pw::estimate {

constexpr unsigned laneCount = gpu::warpLanes;
using Lanes = std::array<uint64_t, laneCount>;

template <typename Compute>
void forLanes(Lanes &lanes, Compute compute) {
  for (unsigned lane = 0; lane < laneCount; ++lane)
    lanes[lane] = compute(lane);
}

/// A bit for each lane.
using Mask = uint32_t;

/// Which level serves a load depends on the launches before. So there are two
/// clocks: one as if L2 had everything, and one as if it had nothing.
struct Cycles {
  double warm = 0, cold = 0;

  Cycles operator+(Cycles other) const {
    return {warm + other.warm, cold + other.cold};
  }
  Cycles operator-(Cycles other) const { return *this + other * -1; }
  Cycles operator*(double factor) const {
    return {warm * factor, cold * factor};
  }
  void raiseTo(Cycles other) {
    warm = std::max(warm, other.warm);
    cold = std::max(cold, other.cold);
  }
};

/// Both ends are included.
struct Range {
  int64_t low = INT64_MAX, high = INT64_MIN;

  bool isEmpty() const { return low > high; }
  double getLength() const {
    return isEmpty() ? 0 : static_cast<double>(high) - low + 1;
  }
  void include(Range other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
  }
};

/// What a parameter points to, an array in shared memory, or a thread's stack.
struct Buffer {
  enum class Space : uint8_t { Global, Shared, Local };
  Space space = Space::Global;
  int64_t address = 0;
  /// Whether the code promises that no store changes what it reads.
  bool isConstant = false;
  /// The integers that it is taken to hold, and those that the samples stored.
  /// Each is empty while nothing is known.
  Range held = {}, stored = {};
  bool hasStoredData = false;
  /// The `origin` of what was stored last.
  int storedOrigin = -1;
  /// Its size, where that is known.
  int64_t bytes = 0;

  /// Code stores integers at places that depend on data in order to sort them.
  /// In shared memory these are their ranges, by where each list starts.
  std::map<int64_t, Range> lists = {};
  /// In global memory, the bytes of the list that an earlier launch stored.
  double listBytes = 0;
  /// How many different keys a list has, once code has shown that it has keys.
  double keys = 0;
};

/// What passes between the first-level cache and L2 for one buffer.
struct Traffic {
  double readBytes = 0, writtenBytes = 0;
  /// The part of the reads that no thread waits for.
  double asyncBytes = 0;
  /// What is stored at places that depend on data.
  double listBytes = 0;
  /// The written sectors that a warp does not fill.
  double partialSectors = 0;
  /// The sectors that atomics update; what those take of L2's rate, where a
  /// line counts at least two; and the turns that they take at their own lines.
  double atomicSectors = 0, atomicSlots = 0, atomicTurns = 0;
  /// The sectors that a warp read again too late for its first-level cache, and
  /// the sum of the bytes that it moved in between.
  double lateReads = 0, lateBytes = 0;
  Range addresses;
  llvm::DenseSet<uint64_t> updatedLines;

  void add(const Traffic &other, double times);
};

struct Sample {
  gpu::Instructions instructions;
  Cycles cycles;
  /// For each buffer.
  std::vector<Traffic> traffic;
};

class Warp {
public:
  Warp(const ThreadCode &code, const Event &launch);

  /// The first ones are the parameters'.
  std::vector<Buffer> buffers;
  int64_t sharedBytes = 0, localBytes = 0;
  /// A warp's share of the first-level cache.
  double l1Bytes = 0;
  int64_t registerLimit = INT64_MAX;

  /// Blocks can count themselves in memory, so that the last one does more. Set
  /// `isLast` to run as that block. `tickets` tells how many it is the last of.
  bool isLast = false;
  int64_t tickets = 0;
  /// Set if a run learnt what a buffer holds, and so is worth repeating.
  bool hasLearnt = false;
  /// Set if the length of a loop depended on data.
  bool hasGuessed = false;

  /// The instructions of all basic blocks that have run.
  double fetchedInstructions = 0;

  Sample run(int64_t block, int64_t warp);

private:
  struct Register {
    /// The bits of an element, extended with zeros.
    Lanes lanes = {};
    Cycles ready;
    /// The buffer that it points into, and the one that it was loaded from.
    int buffer = -1, origin = -1;
    /// The buffer whose sorted list it was read from.
    int list = -1;
    bool isData = false;
  };
  static constexpr int ticketOrigin = -2;

  // Warp.cpp
  void runBlocks(const llvm::Loop *loop);
  void runLoop(const llvm::Loop *loop);
  void spill(const llvm::Loop *loop);
  void runBlock(const Block &block, Mask lanes);
  void branch(const Block &block);
  void follow(const Block::Edge &edge, Mask lanes);
  void issue(const Step &step);
  void finishIssuing();
  class Progress;

  // WarpValues.cpp
  void setConstant(const llvm::Constant *constant, unsigned slot);
  void evaluate(const Step &step);
  void evaluateElement(const Step &step, unsigned element);
  void reinterpret(const Step &step);
  void computeAddress(const Step &step);
  void compare(const llvm::ICmpInst &comparison, Register &first,
               Register &second, Register &result);
  void learnBound(const Register &data, int64_t size);
  void learnKeys(int list, double count);
  static int64_t getBound(const Register &value, unsigned bits);
  /// Equal `seeds` give equal lanes.
  void makeUp(llvm::Type *type, const Lanes &seeds, Range range,
              Register &result) const;
  void makeUpFrom(const Step &step, llvm::Type *type, Register &result);
  Register &getOperand(const Step &step, unsigned number,
                       unsigned element = 0) {
    Slots slots = step.operands[number];
    return registers[slots.first + (slots.count > 1 ? element : 0)];
  }

  // WarpCalls.cpp
  void evaluateCall(const Step &step, unsigned element);
  bool readSpecialRegister(llvm::StringRef name, Register &result) const;
  bool exchange(const Step &step, llvm::StringRef name, Register &result);

  // WarpMemory.cpp
  int addBuffer(Buffer::Space space, int64_t bytes);
  /// Returns the latency, and adds the cycles of the first-level cache.
  Cycles access(const Step &step, const Access &access,
                gpu::Instructions &instructions);
  Cycles accessGlobal(const Access &access, llvm::ArrayRef<uint64_t> addresses,
                      Traffic &traffic, gpu::Instructions &instructions);
  void load(const Step &step, const Access &access);
  void remember(const Step &step, const Access &access);
  int getBuffer(const Step &step, const Access &access);

  const ThreadCode &code;
  const Event &launch;
  std::vector<Register> registers, moved;
  /// For addresses and integers whose source is not known.
  int unknownGlobal, unknownShared, spilled, computedIntegers;
  llvm::DenseMap<const llvm::Value *, int> arrays;

  llvm::DenseSet<const Block *> fetched;

  // The state of one run.
  Sample sample;
  int64_t blockNumber = 0, warpNumber = 0;
  /// The lanes that are to run each block, and those that are running.
  std::vector<Mask> waiting;
  Mask active = 0;
  /// The loop that is to end at its next chance.
  const llvm::Loop *leaving = nullptr;
  /// How many steps the present one stands for, and how many have run.
  double weight = 1;
  uint64_t stepsRun = 0;

  /// The clock counts only what has run, and `skipped` the rest.
  Cycles clock, skipped;
  /// When the instructions of a basic block can start, and their cycles. ptxas
  /// orders them as it likes.
  std::vector<std::pair<Cycles, double>> unordered;
  /// A load may not pass a store to its space.
  std::array<Cycles, 3> lastStore;
  /// When each group of asynchronous copies arrives. The last one is open.
  std::vector<Cycles> copies;
  /// The bytes that have moved, and their count when each sector last did.
  double movedBytes = 0;
  llvm::DenseMap<uint64_t, double> sectors;
  /// The integers that the warp has put in shared memory since the block's last
  /// barrier.
  llvm::DenseMap<uint64_t, uint64_t> handedOver;
};

uint64_t truncate(uint64_t value, unsigned bits);
/// At most 64, which a pointer has too.
unsigned getBits(llvm::Type *type);
/// The type of the element that has that slot among a value's.
llvm::Type *getElementType(llvm::Type *type, unsigned element);

} // namespace pw::estimate

#endif // PW_LIB_ESTIMATE_WARP_H

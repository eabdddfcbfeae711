// The flow of control, and the clock.

#include "lib/Estimate/Warp.h"

#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;

namespace pw::estimate {
namespace {

/// Where a loop ends if data decides that.
constexpr int64_t guessedSteps = 32;
/// The instructions that the samples of one loop may take, and the fewest and
/// the most of those samples.
constexpr uint64_t sampledInstructions = 4000, minSamples = 2, maxSamples = 16;
/// After that many, every loop counts as one that data ends.
constexpr uint64_t maxInstructions = 20'000'000;
constexpr double branchCycles = 6;

/// What a warp alone takes to issue them, with a quarter of each unit.
double countIssueCycles(const gpu::Instructions &counts) {
  return std::max({counts.issued, 2 * counts.logic, 8 * counts.special,
                   2 * counts.f64, counts.access, counts.tensor / 512});
}

} // namespace

/// Watches the counters of a loop, to foresee its end and to skip steps.
class Warp::Progress {
public:
  Progress(Warp &warp, const LoopCode &loop)
      : warp(warp), loop(loop), counters(loop.counters.size()),
        distances(loop.comparisons.size()) {
    for (auto [series, counter] : zip(counters, loop.counters))
      series.last = warp.registers[counter.first].lanes;
  }

  /// After each step that some `lanes` go on from.
  void observe(Mask lanes) {
    active = lanes;
    for (auto [series, counter] : zip(counters, loop.counters))
      series.append(warp.registers[counter.first].lanes,
                    getBits(counter.second), active);
    for (auto [series, comparison] : zip(distances, loop.comparisons)) {
      Lanes distance;
      transform(zip(read(comparison, 0).lanes, read(comparison, 1).lanes),
                distance.begin(), [](auto pair) {
                  return std::get<0>(pair) - std::get<1>(pair);
                });
      series.append(distance, getBits(comparison->getOperand(0)->getType()),
                    active);
    }
  }

  bool dependsOnData() const {
    return any_of(loop.conditions,
                  [&](unsigned slot) { return warp.registers[slot].isData; });
  }

  /// The further steps that all lanes are sure to take.
  std::optional<int64_t> countSureSteps() const {
    std::optional<int64_t> least;
    for (const Series &series : distances) {
      if (!series.isSteady)
        continue;
      for (unsigned lane = 0; lane < gpu::warpLanes; ++lane) {
        auto distance = static_cast<int64_t>(series.last[lane]),
             change = static_cast<int64_t>(series.change[lane]);
        if (active >> lane & 1 && change && distance != INT64_MIN &&
            distance / change <= 0)
          least = std::min(least.value_or(INT64_MAX), -(distance / change) - 1);
      }
    }
    return least;
  }

  void skip(int64_t steps) {
    for (auto [series, counter] : zip(counters, loop.counters)) {
      if (!series.isSteady)
        continue;
      series.skip(steps, active);
      transform(series.last, warp.registers[counter.first].lanes.begin(),
                [bits = getBits(counter.second)](uint64_t value) {
                  return truncate(value, bits);
                });
    }
    for (Series &series : distances)
      series.skip(steps, active);
  }

private:
  /// Its values are extended with their signs.
  struct Series {
    Lanes last = {}, change = {};
    /// Whether the last two changes were the same.
    bool isSteady = false;

    void append(const Lanes &next, unsigned bits, Mask active) {
      isSteady = true;
      for (unsigned lane = 0; lane < gpu::warpLanes; ++lane) {
        uint64_t step = SignExtend64(next[lane] - last[lane], bits);
        isSteady &= !(active >> lane & 1) || step == change[lane];
        change[lane] = step;
        last[lane] = SignExtend64(next[lane], bits);
      }
    }
    void skip(int64_t steps, Mask active) {
      for (unsigned lane = 0; lane < gpu::warpLanes; ++lane)
        if (active >> lane & 1)
          last[lane] += change[lane] * steps;
    }
  };

  const Register &read(const ICmpInst *comparison, unsigned operand) const {
    return warp
        .registers[warp.code.getSlots(comparison->getOperand(operand)).first];
  }

  Warp &warp;
  const LoopCode &loop;
  std::vector<Series> counters, distances;
  Mask active = 0;
};

Warp::Warp(const ThreadCode &code, const Event &launch)
    : code(code), launch(launch), registers(code.slotCount) {
  for (auto [parameter, word] : zip(code.kernel.args(), launch.words)) {
    Register &value = registers[code.getSlots(&parameter).first];
    value.lanes.fill(truncate(word, getBits(parameter.getType())));
    if (parameter.getType()->isPointerTy())
      value.buffer = static_cast<int>(buffers.size());
    buffers.push_back({.address = word,
                       .isConstant = parameter.getType()->isPointerTy() &&
                                     parameter.hasNoAliasAttr()});
  }
  unknownGlobal = addBuffer(Buffer::Space::Global, 0);
  unknownShared = addBuffer(Buffer::Space::Shared, 0);
  spilled = addBuffer(Buffer::Space::Local, 0);
  computedIntegers = addBuffer(Buffer::Space::Global, 0);
  for (const Constant *constant : code.constants)
    setConstant(constant, code.getSlots(constant).first);
  for (const Block &block : code.blocks)
    for (const Step &step : block.steps)
      if (const auto *array = dyn_cast<AllocaInst>(step.instruction))
        arrays[array] =
            addBuffer(Buffer::Space::Local,
                      static_cast<int64_t>(
                          array->getAllocationSize(array->getDataLayout())
                              .value_or(TypeSize::getZero())));
}

Sample Warp::run(int64_t block, int64_t warp) {
  blockNumber = block;
  warpNumber = warp;
  sample = {{}, {}, std::vector<Traffic>(buffers.size())};
  clock = skipped = {};
  lastStore = {};
  copies.assign(1, {});
  movedBytes = 0;
  stepsRun = 0;
  sectors.clear();
  handedOver.clear();
  if (!warp)
    for (Buffer &buffer : buffers)
      if (buffer.space != Buffer::Space::Global)
        buffer = {.space = buffer.space,
                  .address = buffer.address,
                  .held = buffer.held,
                  .bytes = buffer.bytes,
                  .keys = buffer.keys};
  int64_t threads = launch.block[0] * launch.block[1] * launch.block[2];
  waiting.assign(code.blocks.size(), 0);
  waiting.front() = maskTrailingOnes<Mask>(
      std::min(threads - warp * gpu::warpLanes, gpu::warpLanes));
  runBlocks(nullptr);
  sample.cycles = clock + skipped;
  return std::move(sample);
}

void Warp::runBlocks(const Loop *loop) {
  for (unsigned number : code.loops.at(loop).blocks) {
    const Block &block = code.blocks[number];
    if (!waiting[number])
      continue;
    if (block.loop == loop)
      runBlock(block, std::exchange(waiting[number], 0));
    else
      runLoop(block.loop);
  }
}

void Warp::runLoop(const Loop *loop) {
  const LoopCode &own = code.loops.at(loop);
  Mask &lanes = waiting[own.blocks.front()];
  Progress progress(*this, own);
  SaveAndRestore outerLeaving(leaving);
  auto runStep = [&](int64_t times) {
    SaveAndRestore outerWeight(weight, weight * static_cast<double>(times));
    Cycles start = clock + skipped;
    double movedBefore = movedBytes;
    runBlocks(loop);
    spill(loop);
    skipped = skipped + (clock + skipped - start) * (times - 1);
    movedBytes += (movedBytes - movedBefore) * (times - 1);
    progress.observe(lanes);
  };
  int64_t stride = 0, unforeseen = 0;
  while (lanes) {
    uint64_t stepsBefore = stepsRun;
    runStep(1);
    std::optional<int64_t> sure = progress.countSureSteps();
    if (!sure || progress.dependsOnData() || stepsRun > maxInstructions) {
      if (++unforeseen + 1 >= guessedSteps && lanes) {
        leaving = loop;
        hasGuessed = true;
      }
      // Its exits may all lie in loops inside it.
      if (unforeseen > 2 * guessedSteps)
        lanes = 0;
      continue;
    }
    // An odd stride meets each phase of what recurs every 2, 4, 8 or 16 steps.
    uint64_t samples =
        std::clamp(sampledInstructions / (stepsRun - stepsBefore + 1),
                   minSamples, maxSamples);
    stride = std::max(stride, *sure / static_cast<int64_t>(samples) | 1);
    int64_t steps = std::min(stride, *sure);
    if (steps < 3)
      continue;
    // The step that counts for many comes second, when the cache is as it would
    // be. The next round of this loop runs one more.
    progress.skip(steps - 3);
    runStep(1);
    runStep(steps - 2);
  }
}

/// What does not fit the registers goes out and comes back in each step. Data
/// that streams through the first-level cache pushes it on to L2.
void Warp::spill(const Loop *loop) {
  constexpr double wordsAtOnce = 8;
  double words = code.pressure.betweenBlocks.lookup(loop) - registerLimit;
  if (words <= 0)
    return;
  sample.instructions.add({.issued = 2 * words, .access = 2 * words}, weight);
  for (double Traffic::*bytes : {&Traffic::readBytes, &Traffic::writtenBytes})
    sample.traffic[spilled].*bytes += weight * words * gpu::cacheLineBytes;
  clock = clock + Cycles{gpu::l2Cycles, gpu::l2Cycles} * (words / wordsAtOnce);
}

void Warp::runBlock(const Block &block, Mask lanes) {
  active = lanes;
  bool isNew = fetched.insert(&block).second;
  for (const Step &step : block.steps) {
    ++stepsRun;
    fetchedInstructions += isNew ? step.price.instructions.issued : 0;
    evaluate(step);
    issue(step);
  }
  finishIssuing();
  branch(block);
}

void Warp::issue(const Step &step) {
  const Price &price = step.price;
  Cycles start;
  for (Slots operand : step.operands)
    for (unsigned i = 0; i < operand.count; ++i)
      start.raiseTo(registers[operand.first + i].ready);
  gpu::Instructions instructions = price.instructions;
  Cycles latency{price.latency, price.latency};
  if (instructions.issued)
    start.raiseTo(clock);
  for (const Access &each : price.accesses) {
    const Buffer &buffer = buffers[getBuffer(step, each)];
    Cycles &store = lastStore[static_cast<size_t>(buffer.space)];
    if (each.kind != Access::Kind::Load)
      store.raiseTo(start);
    if (!buffer.isConstant)
      start.raiseTo(store);
    latency = access(step, each, instructions);
    if (each.kind == Access::Kind::AsyncLoad)
      copies.back().raiseTo(start + latency);
  }
  if (price.commitsCopies)
    copies.emplace_back();
  if (price.pendingCopies)
    for (; copies.size() > *price.pendingCopies + 1;
         copies.erase(copies.begin()))
      start.raiseTo(copies.front());
  sample.instructions.add(instructions, weight);
  double cycles = countIssueCycles(instructions);
  if (instructions.issued)
    unordered.emplace_back(start, cycles);
  // Asynchronous products end in order, so a statement of several takes them
  // all.
  Cycles ready = start + latency;
  if (instructions.tensor)
    ready = ready + Cycles{cycles, cycles};
  for (unsigned i = 0; i < step.result.count; ++i)
    registers[step.result.first + i].ready = ready;
  if (price.isBarrier) {
    if (const auto *call = dyn_cast<CallBase>(step.instruction);
        !call || call->getIntrinsicID() != Intrinsic::nvvm_bar_warp_sync)
      handedOver.clear();
    finishIssuing();
    clock = clock + latency;
  }
}

void Warp::finishIssuing() {
  for (double Cycles::*which : {&Cycles::warm, &Cycles::cold}) {
    std::ranges::sort(unordered, {},
                      [&](const auto &entry) { return entry.first.*which; });
    for (auto [start, cycles] : unordered)
      clock.*which = std::max(clock.*which, start.*which) + cycles;
  }
  unordered.clear();
}

void Warp::branch(const Block &block) {
  if (block.edges.size() < 2) {
    if (!block.edges.empty())
      follow(block.edges.front(), active);
    return;
  }
  clock = clock + Cycles{branchCycles, branchCycles};
  const Step &step = block.steps.back();
  if (leaving && leaving == block.loop)
    for (const Block::Edge &edge : block.edges)
      if (const Block &target = code.blocks[edge.target];
          !leaving->contains(target.loop) &&
          !isa<UnreachableInst>(target.steps.back().instruction))
        return follow(edge, active);
  SmallVector<Mask, 2> takers(block.edges.size());
  const auto *choice = dyn_cast<SwitchInst>(step.instruction);
  for (auto [lane, value] : enumerate(getOperand(step, 0).lanes)) {
    unsigned edge = !choice && !value;
    if (choice)
      for (auto each : choice->cases())
        if (each.getCaseValue()->getZExtValue() == value)
          edge = each.getSuccessorIndex();
    takers[edge] |= active & Mask{1} << lane;
  }
  for (auto [edge, lanes] : zip(block.edges, takers))
    if (lanes)
      follow(edge, lanes);
}

void Warp::follow(const Block::Edge &edge, Mask lanes) {
  // One phi may take the old value of another.
  moved.clear();
  for (auto [to, from] : edge.moves)
    for (unsigned i = 0; i < from.count; ++i)
      moved.push_back(registers[from.first + i]);
  bool isFirst = !waiting[edge.target];
  Register *next = moved.data();
  for (auto [to, from] : edge.moves) {
    for (unsigned i = 0; i < to.count; ++i, ++next) {
      Register &phi = registers[to.first + i];
      for (Mask rest = ~lanes; rest; rest &= rest - 1)
        next->lanes[countr_zero(rest)] = phi.lanes[countr_zero(rest)];
      if (!isFirst) {
        next->ready.raiseTo(phi.ready);
        next->isData |= phi.isData;
        if (next->origin == -1)
          next->origin = phi.origin;
        next->list = std::max(next->list, phi.list);
      }
      phi = *next;
    }
  }
  waiting[edge.target] |= lanes;
}

} // namespace pw::estimate

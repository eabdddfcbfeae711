#include "lib/Estimate/Launch.h"

using namespace llvm;

namespace pw::estimate {
namespace {

/// The pairs of blocks that are sampled, where all do the same and where not.
constexpr int64_t minPairs = 2, maxPairs = 8;
/// L2 takes longer over a write than over a read, and longer still if it must
/// merge it with the rest of its sector.
constexpr double writeCost = 2, partialWriteCost = 4;
/// For each instruction, until the code is in a multiprocessor's cache.
constexpr double fetchCycles = 4;

class Counter {
public:
  Counter(const ThreadCode &code, const Event &launch,
          const Recording &recording, const gpu::TimeModel &model,
          Contents &contents)
      : recording(recording), model(model), contents(contents),
        warp(code, launch), work(result.work),
        blocks(launch.grid[0] * launch.grid[1] * launch.grid[2]),
        parameters(launch.words.size()), traffic(warp.buffers.size()),
        blockSpans(warp.buffers.size()) {
    work.blocks = static_cast<double>(blocks);
    work.threads = launch.block[0] * launch.block[1] * launch.block[2];
    work.sharedBytes = std::max(warp.sharedBytes, launch.bytes);
    warp.registerLimit = getRegisterLimit(code.kernel, work.threads);
    work.registers =
        foreseeRegisters(code.pressure, work.threads, warp.registerLimit);
    work.hasBarriers = code.hasBarriers;
    warps = divideCeil(work.threads, gpu::warpLanes);
    ownBlocks = std::min<double>(model.getResidentBlocks(work),
                                 divideCeil(blocks, model.target.processors));
    residentBlocks = std::min(work.blocks, ownBlocks * model.target.processors);
    warp.l1Bytes = model.getL1Bytes(work) / (ownBlocks * warps);
    for (Buffer &buffer : MutableArrayRef(warp.buffers).take_front(parameters))
      std::tie(buffer.held, buffer.listBytes) = contents.lookup(buffer.address);
  }

  LaunchWork count() {
    sampleGrid();
    for (auto [number, buffer] : enumerate(warp.buffers)) {
      if (buffer.space == Buffer::Space::Global)
        countGlobal(number);
      if (buffer.space == Buffer::Space::Local)
        countLocal(traffic[number].readBytes, traffic[number].writtenBytes,
                   static_cast<double>(warp.localBytes));
    }
    for (auto [buffer, own] :
         zip(ArrayRef(warp.buffers).take_front(parameters), traffic))
      if (own.writtenBytes || own.atomicSectors)
        contents[buffer.address] = {buffer.stored, own.listBytes};
      else if (own.readBytes)
        contents[buffer.address].first = buffer.held;
    work.serialCycles = fetchCycles * warp.fetchedInstructions;
    result.isGuess = warp.hasGuessed;
    return std::move(result);
  }

private:
  /// The first and the last warp of a block often differ from the others.
  Sample sampleBlock(int64_t block, int64_t middle) {
    Sample all{{}, {}, std::vector<Traffic>(warp.buffers.size())};
    auto add = [&](int64_t number, int64_t times) {
      Sample one;
      for (int tries = 0; tries < 4 && (!tries || warp.hasLearnt); ++tries) {
        std::vector<Buffer> before = warp.buffers;
        warp.hasLearnt = false;
        one = warp.run(block, number);
        if (warp.hasLearnt)
          for (auto [buffer, old] : zip(warp.buffers, before))
            std::tie(buffer.stored, buffer.lists) =
                std::pair(old.stored, old.lists);
      }
      all.instructions.add(one.instructions, times);
      all.cycles.raiseTo(one.cycles);
      for (auto [total, part] : zip(all.traffic, one.traffic))
        total.add(part, times);
    };
    add(0, 1);
    if (warps > 2)
      add(middle, warps - 2);
    if (warps > 1)
      add(warps - 1, 1);
    for (auto [span, part] : zip(blockSpans, all.traffic))
      span = std::max(span, part.addresses.getLength());
    return all;
  }

  void add(const Sample &sample, double times) {
    work.instructions.add(sample.instructions, times);
    for (auto [total, part] : zip(traffic, sample.traffic))
      total.add(part, times);
  }

  /// Blocks are taken in pairs from both ends. Where work grows with any digit
  /// of a block's number, as under a causal mask, a pair has twice the average.
  void sampleGrid() {
    std::vector<Sample> samples;
    auto isUneven = [&] {
      auto [least, most] = std::ranges::minmax(map_range(
          samples, [](const Sample &one) { return one.instructions.issued; }));
      return most > 1.2 * least;
    };
    auto usesAtomics = [&] {
      return any_of(samples.back().traffic, [](const Traffic &one) {
        return one.updatedLines.size() > 1;
      });
    };
    for (int64_t pair = 0; pair < std::min(maxPairs, (blocks + 1) / 2) &&
                           (pair < minPairs || isUneven() || usesAtomics());
         ++pair) {
      double fraction = std::fmod(numbers::phi * pair, 1);
      int64_t block = blocks <= 2 * maxPairs || !pair
                          ? pair
                          : 1 + static_cast<int64_t>(fraction * (blocks - 2));
      int64_t middle =
          1 + static_cast<int64_t>((pair ? fraction : 0.5) * (warps - 2));
      samples.push_back(sampleBlock(block, middle));
      if (blocks - 1 != block)
        samples.push_back(sampleBlock(blocks - 1 - block, warps - 1 - middle));
    }
    for (auto [number, sample] : enumerate(samples)) {
      double times =
          number < 2 ? 1 : (work.blocks - 2) / (std::ssize(samples) - 2);
      add(sample, times);
      result.average = result.average + sample.cycles * (times / work.blocks);
      result.longest.raiseTo(sample.cycles);
    }
    for (size_t number = 0; number < traffic.size(); ++number)
      updatedLines.push_back(countUpdatedLines(samples, number));
    if (!warp.tickets)
      return;
    double times = std::max(work.blocks / warp.tickets, 1.0);
    for (bool isLast : {false, true}) {
      warp.isLast = isLast;
      Sample sample = sampleBlock(0, warps / 2);
      add(sample, isLast ? times : -times);
      result.tail = sample.cycles - result.tail;
    }
    result.tail.raiseTo({});
  }

  /// The more often two blocks update the same line, the fewer lines there are.
  static double countUpdatedLines(ArrayRef<Sample> samples, size_t buffer) {
    DenseMap<uint64_t, double> blocksAt;
    double chances = 0, meetings = 0, before = 0;
    for (const Sample &sample : samples) {
      const DenseSet<uint64_t> &lines = sample.traffic[buffer].updatedLines;
      for (uint64_t line : lines)
        meetings += blocksAt[line]++;
      chances += before * lines.size();
      before += lines.size();
    }
    return meetings ? std::max<double>(chances / meetings, blocksAt.size())
                    : INFINITY;
  }

  /// Made-up indices may point anywhere, but real ones stay in their buffer.
  double getSpan(size_t number) const {
    double span = std::max(traffic[number].addresses.getLength(),
                           traffic[number].listBytes);
    // Atomics may keep to a few parts of a large table.
    if (!traffic[number].readBytes && !traffic[number].writtenBytes)
      span = std::min(span, updatedLines[number] * gpu::cacheLineBytes);
    int64_t address = warp.buffers[number].address;
    auto after = recording.allocations.upper_bound(address);
    if (number >= parameters || after == recording.allocations.begin())
      return span;
    auto [start, bytes] = *std::prev(after);
    return std::clamp<double>(start + bytes - address, 1, span);
  }

  void countGlobal(size_t number) {
    const Traffic &own = traffic[number];
    if (own.addresses.isEmpty())
      return;
    double span = std::max<double>(getSpan(number), gpu::sectorBytes);
    double blockSpan = std::min(blockSpans[number] + gpu::sectorBytes, span);
    // Warps find in the first-level cache what their neighbours have loaded.
    double l1Bytes = model.getL1Bytes(work) / 2, read = own.readBytes;
    if (!own.writtenBytes && blockSpan * ownBlocks <= l1Bytes)
      read = std::min(read, blockSpan * work.blocks);
    if (!own.writtenBytes && span <= l1Bytes)
      read = std::min(
          read, span * std::min<double>(work.blocks, model.target.processors));
    double updated = own.atomicSectors * gpu::sectorBytes;
    Use use{static_cast<unsigned>(number),
            own.addresses.low - warp.buffers[number].address,
            std::min(read + updated, span),
            std::min(own.writtenBytes + updated, span)};
    if (number < parameters)
      result.uses.push_back(use);
    result.readBytes += read;
    work.asyncBytes += std::min(own.asyncBytes, read);
    work.cacheBytes +=
        read + writeCost * own.writtenBytes +
        (partialWriteCost - writeCost) * own.partialSectors * gpu::sectorBytes;
    work.atomicSectors += own.atomicSlots;
    work.atomicsOnOneLine = std::max(
        work.atomicsOnOneLine,
        own.atomicTurns / std::min(std::ceil(span / gpu::cacheLineBytes),
                                   updatedLines[number]));

    // Between two uses of a sector, the resident blocks go through their parts
    // of all buffers. A warp that comes back to it tells more exactly.
    double between = getResidentBytes();
    if (own.lateReads > 0)
      between = std::min(between, own.lateBytes / own.lateReads *
                                      residentBlocks * warps);
    // What all blocks use is touched so often that streams do not displace it.
    if (blockSpan > span / 2)
      between = std::min(between, 1.5 * span);
    double again =
        model.getMissShare(between) * (read + updated - use.readBytes);
    result.rereadBytes += again;
    work.memoryBytes += again + (updated ? again : 0);
  }

  double getResidentBytes() const {
    double bytes = 0;
    for (auto [number, own] : enumerate(traffic)) {
      if (own.addresses.isEmpty())
        continue;
      double span = getSpan(number),
             moved = own.readBytes + own.writtenBytes +
                     own.atomicSectors * gpu::sectorBytes,
             distinct = std::min(span, moved);
      bytes += std::min(distinct,
                        distinct * residentBlocks / work.blocks +
                            std::min(blockSpans[number], moved / work.blocks));
    }
    return bytes;
  }

  /// `bytes` is the size of a thread's stack.
  void countLocal(double read, double written, double bytes) {
    double missed = model.getMissShare(bytes * work.threads * residentBlocks);
    work.cacheBytes += read + writeCost * written;
    work.memoryBytes += missed * (read + written);
    result.readBytes += read;
    result.rereadBytes += missed * read;
  }

  const Recording &recording;
  const gpu::TimeModel &model;
  Contents &contents;
  Warp warp;
  LaunchWork result;
  gpu::KernelWork &work;
  int64_t blocks, warps;
  /// The blocks that run at once on a multiprocessor, and on the device.
  double ownBlocks, residentBlocks;
  size_t parameters;
  std::vector<Traffic> traffic;
  /// For each buffer, the most that one block's addresses lie apart.
  std::vector<double> blockSpans;
  /// For each buffer, how many lines atomics are spread over, if samples tell.
  std::vector<double> updatedLines;
};

} // namespace

LaunchWork countWork(const ThreadCode &code, const Event &launch,
                     const Recording &recording, const gpu::TimeModel &model,
                     Contents &contents) {
  return Counter(code, launch, recording, model, contents).count();
}

} // namespace pw::estimate

#include "lib/Estimate/Estimate.h"

#include "lib/Estimate/Launch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pw::estimate {
namespace {

using Kind = Event::Kind;

// The host's times, in microseconds. They are fitted to calls from Python on an
// H100's host: see docs/estimates.md.
constexpr double allocationTime = 1.5, productTime = 9, replayTime = 6,
                 markTime = 1.5;
/// From the device's last work until the host goes on, and from the host's
/// launch until an idle device starts it.
constexpr double wakeTime = 6, startTime = 3;
/// What the device takes to send the host some words.
constexpr double fetchTime = 2.3;
/// Memory beyond what the pool keeps is mapped again after each wait.
constexpr double mappedBytesPerMicrosecond = 0.4e6;

/// How many launches of a kernel on one grid are counted, if their sizes
/// differ.
constexpr size_t maxCounted = 3;

/// Which data is still in L2, from how much has passed through it since.
class Cache {
public:
  explicit Cache(const gpu::TimeModel &model) : model(model) {}

  struct Piece {
    int64_t address;
    double readBytes, writtenBytes;

    double getBytes() const { return std::max(readBytes, writtenBytes); }
  };
  struct Misses {
    double readBytes = 0, writtenBytes = 0;
  };

  /// The pieces are used side by side.
  Misses use(ArrayRef<Piece> pieces) {
    double own = 0;
    for (const Piece &piece : pieces)
      own += piece.getBytes();
    Misses misses;
    for (const Piece &piece : pieces) {
      auto found = std::ranges::find(recent, piece.address, &Entry::address);
      double missed = 1;
      if (found != recent.end()) {
        double since = (found->beside + own) / 2;
        for (const Entry &later : recent)
          since += later.time > found->time ? later.bytes : 0;
        double kept =
            std::min(found->bytes / std::max(piece.getBytes(), 1.0), 1.0);
        missed = 1 - kept * (1 - model.getMissShare(since));
      }
      misses.readBytes += missed * piece.readBytes;
      misses.writtenBytes += missed * piece.writtenBytes;
    }
    ++time;
    for (const Piece &piece : pieces) {
      erase_if(recent, [&](const Entry &entry) {
        return entry.address == piece.address;
      });
      recent.push_back({piece.address, time, piece.getBytes(), own});
    }
    if (recent.size() > 2 * maxPieces)
      recent.erase(recent.begin(), recent.end() - maxPieces);
    return misses;
  }

private:
  static constexpr size_t maxPieces = 128;
  const gpu::TimeModel &model;
  struct Entry {
    int64_t address, time;
    /// Its own bytes, and those of all that was used side by side with it.
    double bytes, beside;
  };
  /// The latest last.
  std::vector<Entry> recent;
  int64_t time = 0;
};

class Estimator {
public:
  Estimator(const Recording &recording, const kernel::Target &target,
            Module &kernels)
      : recording(recording), model(target), cache(model), kernels(kernels) {}

  Expected<Estimate> run() {
    if (Error error = countLaunches())
      return error;
    // The first call fills the cache and the queue, as in a series of calls.
    double before = 0;
    for (int call = 0; call < 2; ++call) {
      before = std::max(host, device);
      result = {};
      runCall();
    }
    result.microseconds =
        std::max({std::max(host, device) - before, result.hostMicroseconds});
    return std::move(result);
  }

private:
  /// The launches of one kernel on one grid.
  struct Series {
    std::vector<const Event *> launches;
    /// For each equal share of them.
    std::vector<LaunchWork> counted;
  };
  struct Position {
    const Series *series;
    size_t number;
  };

  /// A loop on the host launches the same kernels thousands of times, so only a
  /// few of those launches are counted.
  Error countLaunches() {
    auto getKey = [](const Event &launch) {
      return std::tuple(launch.kernel, launch.grid, launch.block);
    };
    auto launches = make_filter_range(recording.events, [](const Event &event) {
      return event.kind == Kind::Launch;
    });
    for (const Event &launch : launches) {
      Series &own = series[getKey(launch)];
      positions[&launch] = {&own, own.launches.size()};
      own.launches.push_back(&launch);
    }
    StringMap<std::unique_ptr<ThreadCode>> codes;
    Contents contents;
    for (const Event &launch : launches) {
      Series &own = series.at(getKey(launch));
      size_t count = own.launches.size(), shares = std::min(count, maxCounted);
      if (own.counted.size() > positions[&launch].number * shares / count)
        continue;
      Function *kernel = kernels.getFunction(launch.kernel);
      if (!kernel || kernel->empty() ||
          kernel->arg_size() != launch.words.size())
        return createStringError("no kernel fits the launch of " +
                                 launch.kernel);
      std::unique_ptr<ThreadCode> &code = codes[launch.kernel];
      if (!code)
        code = std::make_unique<ThreadCode>(*kernel);
      const Event &middle =
          *own.launches[(2 * own.counted.size() + 1) * count / (2 * shares)];
      own.counted.push_back(
          countWork(*code, middle, recording, model, contents));
    }
    return Error::success();
  }

  void runCall() {
    spend(recording.callerTime);
    bool waits = any_of(recording.events, [](const Event &event) {
      return event.kind == Kind::Wait || event.kind == Kind::WaitForMark;
    });
    for (const Event &event : recording.events) {
      switch (event.kind) {
      case Kind::Launch:
        launch(event);
        break;
      case Kind::Product:
        multiply(event);
        break;
      case Kind::Copy:
      case Kind::Fill:
        copy(event);
        break;
      case Kind::Fetch:
        queue(event, "a copy to the host", {.longest = {fetchTime}});
        break;
      case Kind::Wait:
        host = std::max(host, device + wakeTime);
        break;
      case Kind::Mark:
        spend(markTime);
        marked = device;
        break;
      case Kind::WaitForMark:
        host = std::max(host, marked + wakeTime);
        break;
      case Kind::Allocate:
        spend(allocationTime);
        if (waits && event.bytes > recording.pooledBytes)
          spend((event.bytes - recording.pooledBytes) /
                mappedBytesPerMicrosecond);
        break;
      case Kind::Replay:
        spend(replayTime);
        break;
      }
    }
  }

  void spend(double time) {
    host += time;
    result.hostMicroseconds += time;
  }

  void queue(const Event &event, const std::string &name, const Part &one) {
    if (!event.isInGraph)
      spend(event.kind == Kind::Product ? productTime
                                        : gpu::TimeModel::launchTime);
    double time = one.longest.microseconds;
    device =
        std::max(device + (event.isInGraph ? 0.2 : gpu::TimeModel::gapTime),
                 host + startTime) +
        time;
    result.deviceMicroseconds += time;
    result.bytes += one.bytes;
    ++result.launches;
    Part &part = result.parts[name];
    ++part.launches;
    part.microseconds += time;
    part.bytes += one.bytes;
    part.isGuess |= one.isGuess;
    if (time > part.longest.microseconds)
      std::tie(part.longest, part.work) = std::pair(one.longest, one.work);
  }

  void launch(const Event &event) {
    auto [own, number] = positions.at(&event);
    const LaunchWork &counted =
        own->counted[number * own->counted.size() / own->launches.size()];
    SmallVector<Cache::Piece> pieces;
    for (const Use &use : counted.uses) {
      // A kernel that walks through a tape takes another piece at each step.
      auto starts = [&](const LaunchWork &other) {
        return any_of(other.uses, [&](const Use &same) {
          return same.parameter == use.parameter && same.offset == use.offset;
        });
      };
      int64_t address = event.words[use.parameter];
      pieces.push_back({all_of(own->counted, starts)
                            ? address
                            : address + 1 + static_cast<int64_t>(number),
                        use.readBytes, use.writtenBytes});
    }
    Cache::Misses misses = cache.use(pieces);
    gpu::KernelWork work = counted.work;
    work.memoryBytes += misses.readBytes + misses.writtenBytes;
    // Loads go out in groups, and one miss holds up its whole group.
    double cold = std::min(2 * (misses.readBytes + counted.rereadBytes) /
                               std::max(counted.readBytes, 1.0),
                           1.0);
    auto mix = [&](Cycles cycles) {
      return std::lerp(cycles.warm, cycles.cold, cold);
    };
    work.blockCycles = mix(counted.average);
    work.longestCycles = mix(counted.longest);
    work.serialCycles += counted.tail.warm;
    queue(event, event.kernel,
          {.bytes = work.memoryBytes,
           .longest = model.getTime(work),
           .work = work,
           .isGuess = counted.isGuess});
  }

  void multiply(const Event &event) {
    const std::vector<int64_t> &words = event.words;
    gpu::ProductWork work{words[Width], words[Batch], words[Rows],
                          words[Columns], words[Terms]};
    auto getBytes = [&](int64_t side, ProductField batchStride) {
      return static_cast<double>(side * work.terms * work.width) *
             (words[batchStride] ? work.batch : 1);
    };
    double written = static_cast<double>(work.rows * work.columns) *
                     work.batch * words[ResultWidth];
    Cache::Misses misses =
        cache.use({{words[Left], getBytes(work.rows, LeftBatchStride), 0},
                   {words[Right], getBytes(work.columns, RightBatchStride), 0},
                   {words[Result], words[Adds] ? written : 0, written}});
    work.memoryBytes = misses.readBytes + misses.writtenBytes;
    // cuBLAS is column-major, so its rows are the program's columns.
    queue(event,
          formatv("a product of {0}{1}x{2} by {2}x{3} in {4} bits",
                  work.batch > 1 ? std::to_string(work.batch) + " times " : "",
                  work.columns, work.terms, work.rows, 8 * work.width),
          {.bytes = work.memoryBytes, .longest = model.getTime(work)});
  }

  void copy(const Event &event) {
    auto bytes = static_cast<double>(event.bytes);
    SmallVector<Cache::Piece> pieces{{event.words[0], 0, bytes}};
    if (event.kind == Kind::Copy)
      pieces.push_back({event.words[1], bytes, 0});
    Cache::Misses misses = cache.use(pieces);
    gpu::KernelWork work{.blocks = std::ceil(bytes / (16 << 10)),
                         .threads = 256,
                         .memoryBytes = misses.readBytes + misses.writtenBytes,
                         .cacheBytes = bytes * (1 + pieces.size()),
                         .blockCycles = gpu::l2Cycles};
    queue(event,
          formatv("a {0} of {1} bytes",
                  event.kind == Kind::Copy ? "copy" : "fill", event.bytes),
          {.bytes = work.memoryBytes,
           .longest = model.getTime(work),
           .work = work});
  }

  const Recording &recording;
  gpu::TimeModel model;
  Cache cache;
  Module &kernels;
  using Sizes = std::array<int64_t, 3>;
  std::map<std::tuple<std::string, Sizes, Sizes>, Series> series;
  DenseMap<const Event *, Position> positions;
  /// When each will have done all that it was given.
  double host = 0, device = 0;
  /// When the device reaches the last mark.
  double marked = 0;
  Estimate result;
};

} // namespace

Expected<Estimate> predict(const Recording &recording,
                           const kernel::Target &target) {
  LLVMContext context;
  Expected<std::unique_ptr<Module>> kernels =
      parseKernels(recording.kernels, context);
  if (!kernels)
    return kernels.takeError();
  if (Error error = prepareKernels(**kernels))
    return error;
  return Estimator(recording, target, **kernels).run();
}

} // namespace pw::estimate

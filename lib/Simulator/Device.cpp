// The driver's functions, for one device with the limits of an H100.

#include "lib/Simulator/Block.h"
#include "lib/Simulator/Simulator.h"
#include "lib/Simulator/State.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <chrono>
#include <cstring>

using namespace pw::runtime::cuda;
using llvm::ArrayRef;

namespace pw::simulator {
namespace {

constexpr int64_t maxBlockThreads = 1024, maxStaticSharedBytes = 48 << 10;
constexpr Capacity capacity{90, 132, 227 << 10, 50 << 20};
constexpr int errorLaunchFailed = 719;

State &getState() {
  // Never destroyed: a buffer may outlive main.
  static auto *state = new State;
  return *state;
}

thread_local std::string lastFault;
thread_local int contextDepth = 0;

int report(std::string fault) {
  return fault.empty() ? 0 : refuse(std::move(fault), errorLaunchFailed);
}

int wait(Handle stream) {
  return onDevice(
      [&](State &state) { return report(state.streams.wait(stream)); });
}

/// Queues `work`, if the ranges are the device's now and when it runs.
int onRanges(Handle stream, const std::vector<Address> &starts, size_t bytes,
             const std::function<void()> &work) {
  return onDevice([&](State &state) {
    auto areValid = [=, &state] {
      return llvm::all_of(starts, [&](Address start) {
        return state.memory.contains(start, static_cast<int64_t>(bytes));
      });
    };
    if (!areValid())
      return refuse("the bytes are not all in one buffer of the device");
    state.streams.queue(stream, [=]() -> std::string {
      if (!areValid())
        return "a copy uses memory that was freed";
      work();
      return {};
    });
    return 0;
  });
}

template <typename Word>
int fill(Address to, Word value, size_t count, Handle stream) {
  onDevice([](State &state) { return ++state.counts.fills, 0; });
  return onRanges(stream, {to}, sizeof(Word) * count, [=] {
    std::fill_n(std::bit_cast<Word *>(to), count, value);
  });
}

void *toPointer(Address address) { return std::bit_cast<void *>(address); }

ArrayRef<Global> getGlobals(const void *module) {
  const auto *image = static_cast<const Image *>(module);
  return {image->globals, static_cast<size_t>(image->globalCount)};
}

int launchKernel(Handle function, unsigned blocks, unsigned gridY,
                 unsigned gridZ, unsigned x, unsigned y, unsigned z,
                 unsigned sharedBytes, Handle stream, void **parameters,
                 void **) {
  Work work;
  if (int status = describeLaunch({function,
                                   {blocks, gridY, gridZ},
                                   {x, y, z},
                                   sharedBytes,
                                   parameters,
                                   {}},
                                  work))
    return status;
  return onDevice([&](State &state) {
    ++state.counts.launches;
    state.streams.queue(stream, std::move(work));
    return 0;
  });
}

constexpr auto succeed = [](auto...) { return 0; };

/// Answers a query with `Value`.
template <auto Value>
constexpr auto give = [](auto *answer, auto...) {
  *answer = std::bit_cast<std::remove_pointer_t<decltype(answer)>>(Value);
  return 0;
};

void addContexts(Driver &driver) {
  driver.cuGetErrorString = [](int, const char **text) {
    *text = lastFault.c_str();
    return 0;
  };
  driver.cuInit = succeed;
  driver.cuDeviceGetCount = give<1>;
  driver.cuDeviceGet = give<0>;
  driver.cuDeviceGetAttribute = [](int *value, int attribute, int) {
    *value = std::map<int, int>{
        {attributeMajorVersion, capacity.capability / 10},
        {attributeMinorVersion, capacity.capability % 10},
        {attributeMultiprocessors, capacity.multiprocessors},
        {attributeSharedBytes, capacity.sharedBytes},
        {attributeCacheBytes, capacity.cacheBytes}}[attribute];
    return 0;
  };
  driver.cuDevicePrimaryCtxRetain = give<int64_t{1}>;
  driver.cuCtxPushCurrent = [](Handle) { return ++contextDepth, 0; };
  driver.cuCtxPopCurrent = [](Handle *) { return --contextDepth, 0; };
  driver.cuCtxSynchronize = [] {
    return onDevice(
        [](State &state) { return report(state.streams.waitForAll()); });
  };
  driver.cuStreamSynchronize = wait;
  driver.cuStreamCreate = [](Handle *stream, unsigned) {
    return *stream = new char, 0;
  };
  driver.cuStreamGetId = [](Handle stream, uint64_t *id) {
    return *id = std::bit_cast<uint64_t>(stream), 0;
  };
}

void addMemory(Driver &driver) {
  driver.cuMemPoolCreate = give<int64_t{1}>;
  driver.cuMemPoolSetAttribute = succeed;
  driver.cuMemAllocFromPoolAsync = [](Address *address, size_t bytes, Handle,
                                      Handle) {
    return onDevice([&](State &state) {
      ++state.counts.allocations;
      *address = state.memory.allocate(bytes);
      return *address ? 0 : int{errorOutOfMemory};
    });
  };
  driver.cuMemFreeAsync = [](Address address, Handle stream) {
    return onDevice([&](State &state) {
      if (!state.memory.contains(address, 0))
        return refuse("it is not allocated");
      state.streams.queueFree(stream, [=, &state] {
        state.memory.release(address);
        return std::string();
      });
      return 0;
    });
  };
  driver.cuMemHostAlloc = [](void **memory, size_t bytes, unsigned) {
    return onDevice([&](State &state) {
      state.pinned.insert(*memory = std::calloc(bytes, 1));
      return 0;
    });
  };
  // Unless the host's memory is pinned, CUDA stages it at once, or waits for
  // it.
  driver.cuMemcpyHtoDAsync = [](Address to, const void *from, size_t bytes,
                                Handle stream) {
    return onRanges(
        stream, {to}, bytes,
        [to, staged = std::string(static_cast<const char *>(from), bytes)] {
          staged.copy(std::bit_cast<char *>(to), staged.size());
        });
  };
  driver.cuMemcpyDtoHAsync = [](void *to, Address from, size_t bytes,
                                Handle stream) {
    auto copy = [=] { std::memcpy(to, toPointer(from), bytes); };
    if (onDevice([&](State &state) { return state.pinned.contains(to); }))
      return onRanges(stream, {from}, bytes, copy);
    int status = wait(stream);
    if (!status)
      status = onRanges(stream, {from}, bytes, copy);
    return status ? status : wait(stream);
  };
  driver.cuMemcpyDtoDAsync = [](Address to, Address from, size_t bytes,
                                Handle stream) {
    return onRanges(stream, {to, from}, bytes, [=] {
      std::memcpy(toPointer(to), toPointer(from), bytes);
    });
  };
  driver.cuMemsetD8Async = fill<unsigned char>;
  driver.cuMemsetD32Async = fill<unsigned>;
}

void addKernels(Driver &driver) {
  driver.cuModuleLoadDataEx = [](Handle *module, const void *image, auto...) {
    return onDevice([&](State &state) {
      for (const Global &global : getGlobals(image))
        state.memory.addGlobal(global);
      state.modules[image] = state.owners[image].lock();
      *module = const_cast<void *>(image);
      return 0;
    });
  };
  driver.cuModuleUnload = [](Handle module) {
    return onDevice([&](State &state) {
      for (const Global &global : getGlobals(module))
        state.memory.removeGlobal(global);
      const auto *image = static_cast<const Image *>(module);
      for (const Kernel &kernel : ArrayRef(image->kernels, image->kernelCount))
        state.sharedLimits.erase(&kernel);
      state.modules.erase(module);
      return 0;
    });
  };
  driver.cuModuleGetFunction = [](Handle *function, Handle module,
                                  const char *name) {
    onDevice([](State &state) { return ++state.counts.lookups, 0; });
    const auto *image = static_cast<const Image *>(module);
    for (const Kernel &kernel : ArrayRef(image->kernels, image->kernelCount))
      if (llvm::StringRef(kernel.name) == name)
        return *function = const_cast<Kernel *>(&kernel), 0;
    return refuse(std::string(name) + " is not in the module");
  };
  driver.cuFuncSetAttribute = [](Handle function, int attribute, int bytes) {
    return onDevice([&](State &state) {
      if (attribute != attributeDynamicSharedBytes ||
          bytes > capacity.sharedBytes)
        return refuse("the device has less shared memory");
      state.sharedLimits[static_cast<const Kernel *>(function)] = bytes;
      return 0;
    });
  };
  driver.cuLaunchKernel = launchKernel;
}

void addEvents(Driver &driver) {
  using Time = std::chrono::steady_clock::time_point;
  struct Event {
    Handle stream = nullptr;
    /// Queued work may outlive the event.
    std::shared_ptr<Time> time = std::make_shared<Time>();
    std::shared_ptr<bool> isReached = std::make_shared<bool>(true);
  };
  static constexpr auto get = [](Handle event) {
    return static_cast<Event *>(event);
  };
  driver.cuEventCreate = [](Handle *event, unsigned) {
    return *event = new Event, 0;
  };
  driver.cuEventRecord = [](Handle event, Handle stream) {
    get(event)->stream = stream;
    get(event)->isReached = std::make_shared<bool>();
    return onDevice([&](State &state) {
      state.streams.queue(stream, [own = *get(event)] {
        *own.time = Time::clock::now();
        *own.isReached = true;
        return std::string();
      });
      return 0;
    });
  };
  driver.cuEventSynchronize = [](Handle event) {
    return onDevice([&own = *get(event)](State &state) {
      return report(state.streams.wait(own.stream, *own.isReached));
    });
  };
  driver.cuEventElapsedTime = [](float *milliseconds, Handle start,
                                 Handle end) {
    *milliseconds = std::chrono::duration<float, std::milli>(*get(end)->time -
                                                             *get(start)->time)
                        .count();
    return 0;
  };
  driver.cuEventDestroy = [](Handle event) {
    delete get(event);
    return 0;
  };
}

bool provideDriver(Driver &driver) {
  for (auto add : {addContexts, addGraphs, addMemory, addKernels, addEvents})
    add(driver);
  return true;
}

} // namespace

int refuse(std::string fault, int status) {
  lastFault = std::move(fault);
  return status;
}

int describeLaunch(const KernelNode &node, Work &work) {
  const auto &kernel = *static_cast<const Kernel *>(node.function);
  int64_t blocks = node.grid[0], x = node.block[0], y = node.block[1],
          threads = x * y, sharedBytes = node.sharedBytes;
  if (node.grid[1] != 1 || node.grid[2] != 1 || node.block[2] != 1 || !blocks ||
      blocks > INT32_MAX || !threads ||
      threads > std::min(maxBlockThreads, kernel.maxThreads) ||
      kernel.sharedBytes > (sharedBytes ? sharedBytes : maxStaticSharedBytes))
    return refuse(llvm::formatv(
        "{0} blocks of {1} threads and {2} bytes of shared memory are past the "
        "limits of the device or of {3}",
        blocks, threads, kernel.sharedBytes, kernel.name));
  std::vector<int64_t> words(kernel.parameterCount);
  for (auto [number, word] : llvm::enumerate(words))
    std::memcpy(&word, node.parameters[number], sizeof word);
  return onDevice([&](State &state) {
    auto module = llvm::find_if(state.modules, [&](const auto &entry) {
      const auto *image = static_cast<const Image *>(entry.first);
      return &kernel >= image->kernels &&
             &kernel < image->kernels + image->kernelCount;
    });
    if (module == state.modules.end())
      return refuse("the kernel is not loaded");
    if (sharedBytes >
        std::max(maxStaticSharedBytes, state.sharedLimits[&kernel]))
      return refuse("the kernel was not allowed so much shared memory");
    work = [=, &state, &kernel,
            code = std::weak_ptr(module->second)]() mutable -> std::string {
      if (code.expired())
        return "a kernel was unloaded before it ran";
      auto places = llvm::map_to_vector(
          words, [](int64_t &word) -> void * { return &word; });
      return runBlocks({kernel, blocks, x, y, places.data()}, state.memory,
                       state.clock);
    };
    return 0;
  });
}

Counts takeCounts() {
  std::scoped_lock lock(getState().mutex);
  return std::exchange(getState().counts, {});
}

int onDevice(llvm::function_ref<int(State &)> work) {
  if (!contextDepth)
    return refuse("no context is current");
  std::scoped_lock lock(getState().mutex);
  return work(getState());
}

void setOwner(const void *image, const std::shared_ptr<void> &owner) {
  std::scoped_lock lock(getState().mutex);
  std::erase_if(getState().owners,
                [](const auto &entry) { return entry.second.expired(); });
  getState().owners[image] = owner;
}

Graph capture(Handle stream, llvm::function_ref<void()> work) {
  Streams &streams = getState().streams;
  std::unique_lock lock(getState().mutex);
  streams.startCapture(stream);
  lock.unlock();
  work();
  lock.lock();
  return streams.endCapture(stream);
}

void replay(const Graph &graph, Handle stream, int times) {
  Streams &streams = getState().streams;
  std::scoped_lock lock(getState().mutex);
  while (times--)
    for (const Work &step : graph.steps)
      streams.queue(stream, step);
  for (const Work &step : graph.frees)
    streams.queueFree(stream, step);
}

Platform &getPlatform() {
  static constinit Platform platform(
      provideDriver, provideBlas,
      {.replays = true, .isAlone = [] { return true; }});
  return platform;
}

} // namespace pw::simulator

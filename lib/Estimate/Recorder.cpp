#include "lib/Estimate/Recorder.h"

#include "lib/Estimate/ThreadCode.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemAlloc.h"
#include "llvm/Support/SaveAndRestore.h"

#include <bit>
#include <cstring>
#include <mutex>

using namespace llvm;
using namespace pw::runtime::cuda;

namespace pw::estimate {
namespace {

using Kind = Event::Kind;
using Graph = std::vector<Event>;

constexpr size_t maxEvents = 1 << 18;

/// The runtime keeps handles and memory from one recording to the next.
struct State {
  std::mutex mutex;
  Recording recording;
  StringMap<size_t> parameterCounts;
  StringSet<> names;
  /// The graph that is being captured.
  Graph *capture = nullptr;
  /// As in a pool, the next call gets the addresses that the last one had.
  std::multimap<int64_t, Address> freed;
  Address nextAddress = Address{1} << 44;
};

State &getState() {
  // Never destroyed: a buffer may outlive main.
  static auto *state = new State;
  return *state;
}

int add(Event event) {
  State &state = getState();
  // An error makes the runtime skip the rest of the call.
  if (state.recording.events.size() >= maxEvents)
    return errorOutOfMemory;
  (state.capture ? *state.capture : state.recording.events)
      .push_back(std::move(event));
  return 0;
}

int allocate(Address *address, size_t size, Handle, Handle) {
  State &state = getState();
  auto bytes = static_cast<int64_t>(size);
  if (auto reused = state.freed.extract(bytes)) {
    *address = reused.mapped();
  } else {
    *address = state.nextAddress;
    state.nextAddress += static_cast<int64_t>(alignTo(size, 512)) + 512;
  }
  state.recording.allocations[*address] = bytes;
  return add({Kind::Allocate, bytes});
}

int launch(Handle function, unsigned gridX, unsigned gridY, unsigned gridZ,
           unsigned x, unsigned y, unsigned z, unsigned sharedBytes, Handle,
           void **parameters, void **) {
  const auto *name = static_cast<const char *>(function);
  std::vector<int64_t> words(getState().parameterCounts.lookup(name));
  for (auto [number, word] : enumerate(words))
    std::memcpy(&word, parameters[number], sizeof word);
  return add({Kind::Launch,
              sharedBytes,
              std::move(words),
              name,
              {gridX, gridY, gridZ},
              {x, y, z}});
}

int64_t getWidth(int type) {
  if (type == typeF64)
    return 8;
  return type == typeF32 ? 4 : 2;
}

int multiply(Handle, int, int, int64_t m, int64_t n, int64_t k, const void *,
             Address a, int factor, int64_t, int64_t batchStrideA, Address b,
             int, int64_t, int64_t batchStrideB, const void *beta, Address c,
             int result, int64_t, int64_t, int64_t batch, int compute, int) {
  bool adds = compute == computeF64 ? *static_cast<const double *>(beta) != 0
                                    : *static_cast<const float *>(beta) != 0;
  return add({Kind::Product,
              0,
              {getWidth(factor), getWidth(result), batch, m, n, k, adds, a,
               batchStrideA, b, batchStrideB, c}});
}

template <typename Word>
int fill(Address to, Word, size_t count, Handle) {
  return add({Kind::Fill, static_cast<int64_t>(count * sizeof(Word)), {to}});
}

int destroyGraph(Handle graph) {
  delete static_cast<Graph *>(graph);
  return 0;
}

void recordGraphs(Driver &driver) {
  driver.cuGraphCreate = [](Handle *graph, unsigned) {
    return *graph = new Graph, 0;
  };
  driver.cuGraphAddKernelNode = [](Handle *, Handle graph, const Handle *,
                                   size_t, const KernelNode *node) {
    SaveAndRestore capture(getState().capture, static_cast<Graph *>(graph));
    return launch(node->function, node->grid[0], node->grid[1], node->grid[2],
                  node->block[0], node->block[1], node->block[2],
                  node->sharedBytes, nullptr, node->parameters, nullptr);
  };
  driver.cuStreamBeginCapture = [](Handle, int) {
    return getState().capture = new Graph, 0;
  };
  driver.cuStreamEndCapture = [](Handle, Handle *graph) {
    return *graph = std::exchange(getState().capture, nullptr), 0;
  };
  driver.cuGraphInstantiateWithFlags = [](Handle *ready, Handle graph,
                                          uint64_t) {
    return *ready = new Graph(*static_cast<Graph *>(graph)), 0;
  };
  driver.cuGraphDestroy = driver.cuGraphExecDestroy = destroyGraph;
  driver.cuGraphLaunch = [](Handle ready, Handle) {
    int status = add({Kind::Replay});
    for (Event event : *static_cast<Graph *>(ready)) {
      event.isInGraph = true;
      status = add(std::move(event));
    }
    return status;
  };
}

/// Succeeds, and gives some handle wherever one is asked for.
constexpr auto succeed = [](auto... parameters) {
  auto answer = []<typename T>(T parameter) {
    if constexpr (std::is_same_v<T, Handle *>)
      if (parameter)
        *parameter = &getState();
  };
  (answer(parameters), ...);
  return 0;
};

bool loadRecorder(Driver &driver) {
#define PW_SUCCEED(name, suffix, parameters) driver.name = succeed;
  PW_CUDA_FUNCTIONS(PW_SUCCEED)
  PW_CUBLAS_FUNCTIONS(PW_SUCCEED)
#undef PW_SUCCEED
  driver.cuDeviceGetCount = [](int *count) { return *count = 1, 0; };
  // This is a device that can do whatever the kernels were compiled for.
  driver.cuDeviceGetAttribute = [](int *value, int attribute, int) {
    *value = attribute == attributeMajorVersion  ? 9
             : attribute == attributeSharedBytes ? INT32_MAX
                                                 : 0;
    return 0;
  };
  driver.cuMemPoolSetAttribute = [](Handle, int, void *value) {
    getState().recording.pooledBytes = *static_cast<int64_t *>(value);
    return 0;
  };
  driver.cuMemAllocFromPoolAsync = allocate;
  driver.cuMemFreeAsync = [](Address address, Handle) {
    State &state = getState();
    state.freed.emplace(state.recording.allocations[address], address);
    return 0;
  };
  driver.cuMemcpyDtoHAsync = [](void *to, Address, size_t bytes, Handle) {
    std::memset(to, 0, bytes);
    return add({Kind::Fetch, static_cast<int64_t>(bytes)});
  };
  driver.cuMemcpyDtoDAsync = [](Address to, Address from, size_t bytes,
                                Handle) {
    return add({Kind::Copy, static_cast<int64_t>(bytes), {to, from}});
  };
  driver.cuMemsetD32Async = fill<unsigned>;
  driver.cuMemsetD8Async = fill<unsigned char>;
  driver.cuStreamSynchronize = [](Handle) { return add({Kind::Wait}); };
  driver.cuModuleGetFunction = [](Handle *function, Handle, const char *name) {
    *function =
        const_cast<char *>(getState().names.insert(name).first->getKeyData());
    return 0;
  };
  driver.cuMemHostAlloc = [](void **memory, size_t bytes, unsigned) {
    return *memory = safe_malloc(bytes), 0;
  };
  driver.cuEventRecord = [](Handle, Handle) { return add({Kind::Mark}); };
  driver.cuEventSynchronize = [](Handle) { return add({Kind::WaitForMark}); };
  driver.cuLaunchKernel = launch;
  recordGraphs(driver);
  driver.cublasGemmStridedBatchedEx = multiply;
  return true;
}

} // namespace

Platform &getRecordingPlatform() {
  static Platform platform(
      loadRecorder, [](Driver &) { return true; }, Platform::getSystem().reuse);
  return platform;
}

Expected<Recording> record(std::string kernels,
                           function_ref<Error(function_ref<void()>)> work) {
  State &state = getState();
  std::scoped_lock lock(state.mutex);
  LLVMContext context;
  Expected<std::unique_ptr<llvm::Module>> module =
      parseKernels(kernels, context);
  if (!module)
    return module.takeError();
  for (Function &function : **module)
    state.parameterCounts[function.getName()] = function.arg_size();
  state.recording.events.clear();
  Error error = work([&] { state.recording.events.clear(); });
  std::vector<Event> events = std::exchange(state.recording.events, {});
  if (events.size() >= maxEvents) {
    consumeError(std::move(error));
    return createStringError("an estimate follows at most " + Twine(maxEvents) +
                             " launches, but a call makes more");
  }
  if (error)
    return error;
  Recording recording = state.recording;
  recording.kernels = std::move(kernels);
  recording.events = std::move(events);
  return recording;
}

} // namespace pw::estimate

// The driver's functions, for one device with the limits of sm_80. All work is
// done at once, so streams need no queue.

#include "lib/Simulator/Block.h"
#include "lib/Simulator/Simulator.h"

#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <chrono>
#include <cstring>
#include <mutex>

using namespace pw::runtime::cuda;
using llvm::ArrayRef;

namespace pw::simulator {
namespace {

constexpr int64_t maxBlockThreads = 1024, maxSharedBytes = 48 << 10;
constexpr int errorInvalidValue = 1, errorLaunchFailed = 719,
              blasInvalidValue = 7;

struct State {
  std::mutex mutex;
  Memory memory;
  Clock clock;
};

State &getState() {
  // Never destroyed: a buffer may outlive main.
  static auto *state = new State;
  return *state;
}

thread_local std::string lastFault;
thread_local int contextDepth = 0;

int refuse(std::string fault, int status = errorInvalidValue) {
  lastFault = std::move(fault);
  return status;
}

template <typename Work>
int onDevice(Work work) {
  if (!contextDepth)
    return refuse("no context is current");
  std::scoped_lock lock(getState().mutex);
  return work(getState());
}

/// Runs `work` if the ranges are the device's.
template <typename Work>
int onRanges(std::initializer_list<Address> starts, size_t bytes, Work work) {
  return onDevice([&](State &state) {
    for (Address start : starts)
      if (!state.memory.contains(start, static_cast<int64_t>(bytes)))
        return refuse("the bytes are not all in one buffer of the device");
    work();
    return 0;
  });
}

void *toPointer(Address address) { return std::bit_cast<void *>(address); }

ArrayRef<Global> getGlobals(const void *module) {
  const auto *image = static_cast<const Image *>(module);
  return {image->globals, static_cast<size_t>(image->globalCount)};
}

int launchKernel(Handle function, unsigned blocks, unsigned gridY,
                 unsigned gridZ, unsigned x, unsigned y, unsigned z,
                 unsigned sharedBytes, Handle, void **parameters, void **) {
  const auto &kernel = *static_cast<const Kernel *>(function);
  int64_t threads = int64_t{x} * y;
  if (gridY != 1 || gridZ != 1 || z != 1 || !blocks || blocks > INT32_MAX ||
      !threads || threads > std::min(maxBlockThreads, kernel.maxThreads) ||
      kernel.sharedBytes + sharedBytes > maxSharedBytes)
    return refuse(llvm::formatv(
        "{0} blocks of {1} threads and {2} bytes of shared memory are past the "
        "limits of the device or of {3}",
        blocks, threads, kernel.sharedBytes + sharedBytes, kernel.name));
  return onDevice([&](State &state) {
    std::string fault = runBlocks({kernel, blocks, x, y, parameters},
                                  state.memory, state.clock);
    return fault.empty() ? 0 : refuse(fault, errorLaunchFailed);
  });
}

/// A batch of column-major matrices, transposed or not.
template <typename Float>
struct Matrices {
  Address address;
  int64_t leading, batchStride;
  bool isTransposed;

  Float &at(int64_t batch, int64_t row, int64_t column) const {
    if (isTransposed)
      std::swap(row, column);
    return static_cast<Float *>(
        toPointer(address))[batch * batchStride + column * leading + row];
  }

  bool isValid(Memory &memory, int64_t batch, int64_t rows,
               int64_t columns) const {
    auto end =
        std::bit_cast<Address>(&at(batch - 1, rows - 1, columns - 1) + 1);
    return leading >= (isTransposed ? columns : rows) && batchStride >= 0 &&
           memory.contains(address, end - address);
  }
};

template <typename Float>
int multiply(Handle, int operationA, int operationB, int64_t m, int64_t n,
             int64_t k, const void *alpha, Address addressA, int64_t leadingA,
             int64_t strideA, Address addressB, int64_t leadingB,
             int64_t strideB, const void *beta, Address addressC,
             int64_t leadingC, int64_t strideC, int64_t batch) {
  Matrices<Float> a{addressA, leadingA, strideA,
                    operationA == operationTransposed},
      b{addressB, leadingB, strideB, operationB == operationTransposed},
      c{addressC, leadingC, strideC, false};
  return onDevice([&](State &state) {
    if (!a.isValid(state.memory, batch, m, k) ||
        !b.isValid(state.memory, batch, k, n) ||
        !c.isValid(state.memory, batch, m, n))
      return blasInvalidValue;
    for (int64_t item = 0; item < batch; ++item)
      for (int64_t column = 0; column < n; ++column)
        for (int64_t row = 0; row < m; ++row) {
          // One accumulator, the worst that cuBLAS may do.
          Float sum = 0, kept = *static_cast<const Float *>(beta);
          for (int64_t term = 0; term < k; ++term)
            sum += a.at(item, row, term) * b.at(item, term, column);
          Float &result = c.at(item, row, column);
          result = sum * *static_cast<const Float *>(alpha) +
                   (kept != 0 ? kept * result : 0);
        }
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
  driver.cuDeviceGetAttribute = give<8>;
  driver.cuDevicePrimaryCtxRetain = give<int64_t{1}>;
  driver.cuCtxPushCurrent = [](Handle) { return ++contextDepth, 0; };
  driver.cuCtxPopCurrent = [](Handle *) { return --contextDepth, 0; };
  driver.cuCtxSynchronize = succeed;
  driver.cuStreamSynchronize = succeed;
}

void addMemory(Driver &driver) {
  driver.cuMemPoolCreate = give<int64_t{1}>;
  driver.cuMemPoolSetAttribute = succeed;
  driver.cuMemAllocFromPoolAsync = [](Address *address, size_t bytes, Handle,
                                      Handle) {
    return onDevice([&](State &state) {
      *address = state.memory.allocate(bytes);
      return *address ? 0 : int{errorOutOfMemory};
    });
  };
  driver.cuMemFreeAsync = [](Address address, Handle) {
    return onDevice([&](State &state) {
      return state.memory.release(address) ? 0 : refuse("it is not allocated");
    });
  };
  driver.cuMemcpyHtoDAsync = [](Address to, const void *from, size_t bytes,
                                Handle) {
    return onRanges({to}, bytes,
                    [&] { std::memcpy(toPointer(to), from, bytes); });
  };
  driver.cuMemcpyDtoHAsync = [](void *to, Address from, size_t bytes, Handle) {
    return onRanges({from}, bytes,
                    [&] { std::memcpy(to, toPointer(from), bytes); });
  };
  driver.cuMemcpyDtoDAsync = [](Address to, Address from, size_t bytes,
                                Handle) {
    return onRanges({to, from}, bytes, [&] {
      std::memcpy(toPointer(to), toPointer(from), bytes);
    });
  };
  driver.cuMemsetD32Async = [](Address to, unsigned value, size_t words,
                               Handle) {
    return onRanges({to}, 4 * words, [&] {
      std::fill_n(static_cast<unsigned *>(toPointer(to)), words, value);
    });
  };
}

void addKernels(Driver &driver) {
  driver.cuModuleLoadDataEx = [](Handle *module, const void *image, auto...) {
    return onDevice([&](State &state) {
      for (const Global &global : getGlobals(image))
        state.memory.addGlobal(global);
      *module = const_cast<void *>(image);
      return 0;
    });
  };
  driver.cuModuleUnload = [](Handle module) {
    return onDevice([&](State &state) {
      for (const Global &global : getGlobals(module))
        state.memory.removeGlobal(global);
      return 0;
    });
  };
  driver.cuModuleGetFunction = [](Handle *function, Handle module,
                                  const char *name) {
    const auto *image = static_cast<const Image *>(module);
    for (const Kernel &kernel : ArrayRef(image->kernels, image->kernelCount))
      if (llvm::StringRef(kernel.name) == name)
        return *function = const_cast<Kernel *>(&kernel), 0;
    return refuse(std::string(name) + " is not in the module");
  };
  driver.cuLaunchKernel = launchKernel;
}

void addEvents(Driver &driver) {
  using Time = std::chrono::steady_clock::time_point;
  driver.cuEventCreate = [](Handle *event, unsigned) {
    return *event = new Time, 0;
  };
  driver.cuEventRecord = [](Handle event, Handle) {
    return *static_cast<Time *>(event) = Time::clock::now(), 0;
  };
  driver.cuEventSynchronize = succeed;
  driver.cuEventElapsedTime = [](float *milliseconds, Handle start,
                                 Handle end) {
    *milliseconds = std::chrono::duration<float, std::milli>(
                        *static_cast<Time *>(end) - *static_cast<Time *>(start))
                        .count();
    return 0;
  };
  driver.cuEventDestroy = [](Handle event) {
    delete static_cast<Time *>(event);
    return 0;
  };
}

bool provideDriver(Driver &driver) {
  for (auto add : {addContexts, addMemory, addKernels, addEvents})
    add(driver);
  return true;
}

bool provideBlas(Driver &driver) {
  driver.cublasCreate = give<int64_t{1}>;
  driver.cublasSetStream = succeed;
  driver.cublasSetMathMode = succeed;
  driver.cublasSgemmStridedBatched = multiply<float>;
  driver.cublasDgemmStridedBatched = multiply<double>;
  return true;
}

} // namespace

Platform &getPlatform() {
  static constinit Platform platform(provideDriver, provideBlas);
  return platform;
}

} // namespace pw::simulator

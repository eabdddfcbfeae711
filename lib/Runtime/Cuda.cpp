#include "lib/Runtime/Cuda.h"

#include "lib/Runtime/Error.h"
#include "lib/Runtime/Lock.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

namespace pw::runtime::cuda {

//===----------------------------------------------------------------------===//
// Platform
//===----------------------------------------------------------------------===//

Platform &Platform::getSystem() {
  static constinit Platform platform(cuda::loadDriver, cuda::loadBlas,
                                     {size_t{32} << 20, true});
  return platform;
}

bool Platform::check(int status, const char *action) const {
  if (!status)
    return true;
  const char *text = nullptr;
  if (driver.cuGetErrorString(status, &text) || !text)
    text = "unknown error";
  return fail("CUDA cannot %s: %s (error %d)", action, text, status);
}

bool Platform::start() {
  if (const char *setting = hasDriver ? nullptr : std::getenv("PW_CUDA_GRAPHS"))
    reuse.replays &= std::strcmp(setting, "0") != 0;
  hasDriver =
      hasDriver || (loadDriver(driver) && check(driver.cuInit(0), "start"));
  return hasDriver;
}

bool Platform::readCapacity(int ordinal, Capacity &capacity) {
  Lock lock(mutex);
  return start() && describe(ordinal, capacity);
}

bool Platform::describe(int ordinal, Capacity &capacity) {
  int number = 0, major = 0, minor = 0;
  auto read = [&](int &value, int attribute) {
    return check(driver.cuDeviceGetAttribute(&value, attribute, number),
                 "read the device's capacity");
  };
  bool isRead =
      check(driver.cuDeviceGet(&number, ordinal), "find the device") &&
      read(major, attributeMajorVersion) &&
      read(minor, attributeMinorVersion) &&
      read(capacity.multiprocessors, attributeMultiprocessors) &&
      read(capacity.sharedBytes, attributeSharedBytes) &&
      read(capacity.cacheBytes, attributeCacheBytes);
  capacity.capability = 10 * major + minor;
  return isRead;
}

Device *Platform::open(int ordinal) {
  Lock lock(mutex);
  if (ordinal >= 0 && ordinal < maxDevices && devices[ordinal].platform)
    return &devices[ordinal];
  int count = 0, number = 0;
  Capacity capacity;
  if (!start() || !check(driver.cuDeviceGetCount(&count), "count devices"))
    return nullptr;
  if (ordinal < 0 || ordinal >= std::min(count, maxDevices)) {
    fail("there is no CUDA device %d; this machine has %d", ordinal, count);
    return nullptr;
  }
  if (!check(driver.cuDeviceGet(&number, ordinal), "find the device") ||
      !describe(ordinal, capacity))
    return nullptr;
  if (capacity.capability < leastCapability) {
    fail("CUDA device %d has compute capability %d, but pw needs 8 or later",
         ordinal, capacity.capability / 10);
    return nullptr;
  }

  Device device{this,
                ordinal,
                capacity,
                nullptr,
                nullptr,
                nullptr,
                size_t{capacity.capability >= 90 ? 32U : 4U} << 20};
  if (!check(driver.cuDevicePrimaryCtxRetain(&device.context, number),
             "open the device"))
    return nullptr;
  Stream current(device, nullptr);
  PoolProperties properties{allocationPinned, 0, locationDevice, ordinal, {}};
  // By default a pool hands all its idle memory back at every synchronisation.
  uint64_t kept = uint64_t{2} << 30;
  if (!current ||
      !check(driver.cuMemPoolCreate(&device.pool, &properties),
             "create a memory pool") ||
      !check(driver.cuMemPoolSetAttribute(device.pool,
                                          attributeReleaseThreshold, &kept),
             "set up the memory pool"))
    return nullptr;
  return &(devices[ordinal] = device);
}

//===----------------------------------------------------------------------===//
// Stream
//===----------------------------------------------------------------------===//

Stream::Stream(Device &device, Handle handle)
    : device(device), platform(*device.platform), driver(platform.driver),
      handle(handle),
      isCurrent(platform.check(driver.cuCtxPushCurrent(device.context),
                               "select the device")) {}

Stream::~Stream() {
  Handle context = nullptr;
  if (isCurrent)
    platform.check(driver.cuCtxPopCurrent(&context), "leave the device");
}

Address Stream::allocate(size_t bytes) {
  Address address = 0;
  int status = driver.cuMemAllocFromPoolAsync(
      &address, std::max<size_t>(bytes, 1), device.pool, handle);
  if (status == errorOutOfMemory)
    fail("there is not enough GPU memory for %zu more bytes", bytes);
  else
    platform.check(status, "allocate memory");
  return status ? 0 : address;
}

bool Stream::release(Address address) {
  return platform.check(driver.cuMemFreeAsync(address, handle), "free memory");
}

bool Stream::copy(Address to, Address from, size_t bytes) {
  return !bytes ||
         platform.check(driver.cuMemcpyDtoDAsync(to, from, bytes, handle),
                        "copy on the device");
}

bool Stream::upload(Address to, const void *from, size_t bytes) {
  auto check = [&](int status) {
    return platform.check(status, "copy to the device");
  };
  if (bytes > sizeof(int64_t))
    return check(driver.cuMemcpyHtoDAsync(to, from, bytes, handle)) && wait();
  const auto *source = static_cast<const unsigned char *>(from);
  size_t done = 0;
  for (uint32_t word = 0; done + sizeof word <= bytes; done += sizeof word) {
    std::memcpy(&word, source + done, sizeof word);
    if (!check(driver.cuMemsetD32Async(to + Address(done), word, 1, handle)))
      return false;
  }
  for (; done < bytes; ++done)
    if (!check(driver.cuMemsetD8Async(to + Address(done), source[done], 1,
                                      handle)))
      return false;
  return true;
}

bool Stream::download(void *to, Address from, size_t bytes) {
  return (!bytes ||
          platform.check(driver.cuMemcpyDtoHAsync(to, from, bytes, handle),
                         "copy from the device")) &&
         wait();
}

bool Stream::wait() {
  return platform.check(driver.cuStreamSynchronize(handle), "finish its work");
}

bool Stream::waitForAll() {
  Lock lock(platform.captureMutex);
  return platform.check(driver.cuCtxSynchronize(), "finish its work");
}

bool Stream::time(bool (*work)(void *), void *data, float &milliseconds) {
  auto check = [&](int status) {
    return platform.check(status, "time a call");
  };
  Handle start = nullptr, end = nullptr;
  bool isDone = check(driver.cuEventCreate(&start, 0)) &&
                check(driver.cuEventCreate(&end, 0)) &&
                check(driver.cuEventRecord(start, handle)) && work(data) &&
                check(driver.cuEventRecord(end, handle)) &&
                check(driver.cuEventSynchronize(end)) &&
                check(driver.cuEventElapsedTime(&milliseconds, start, end));
  for (Handle event : {start, end}) {
    int status = event ? driver.cuEventDestroy(event) : 0;
    isDone = isDone && check(status);
  }
  return isDone;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

constexpr const char *wrongDeviceAdvice =
    "compile without --device, and with no GPU in pw.target";

Module::~Module() {
  for (LoadedKernels *kernels : loaded)
    if (kernels)
      --kernels->users;
}

bool Launcher::load(Module &module) {
  Handle graph = nullptr;
  if (!platform.check(driver.cuStreamGetCaptureInfo(handle, &captureStatus,
                                                    nullptr, &graph, nullptr,
                                                    nullptr),
                      "look at the stream"))
    return false;
  Lock lock(platform.mutex);
  LoadedKernels *&loaded = module.loaded[device.ordinal];
  if (!loaded) {
    if (!isCaptured())
      unloadUnused();
    void *memory = std::malloc(sizeof(LoadedKernels));
    if (!memory)
      return fail("there is not enough memory");
    std::array<char, 1024> log{};
    std::array<int, 2> options{optionErrorLog, optionErrorLogBytes};
    std::array<void *, 2> values{log.data(),
                                 std::bit_cast<void *>(log.size() - 1)};
    Handle code = nullptr;
    if (int status = driver.cuModuleLoadDataEx(&code, module.image, 2,
                                               options.data(), values.data())) {
      std::free(memory);
      return explainRefusal(module, status, log.data());
    }
    loaded = device.loaded =
        new (memory) LoadedKernels{code, 1, device.loaded, device.loadCount++};
  }
  kernels = loaded;
  return captureStatus != captureActive || lendToGraph(graph);
}

bool Launcher::explainRefusal(const Module &module, int status,
                              const char *log) {
  constexpr const char *directive = ".target sm_";
  int present = device.capacity.capability;
  if (const char *line =
          std::strstr(static_cast<const char *>(module.image), directive)) {
    char *suffix = nullptr;
    int64_t needed = std::strtol(line + std::strlen(directive), &suffix, 10);
    bool isExact = *suffix == 'a';
    if (isExact ? present != needed : present < needed)
      return fail("the kernels need compute capability %" PRId64 ".%" PRId64
                  "%s, but CUDA device %d has %d.%d; %s",
                  needed / 10, needed % 10, isExact ? "" : " or later",
                  device.ordinal, present / 10, present % 10,
                  wrongDeviceAdvice);
  }
  return *log ? fail("CUDA cannot load the kernels: %s", log)
              : platform.check(status, "load the kernels");
}

Handle Launcher::findKernel(size_t number, int sharedBytes) {
  Lock lock(kernels->mutex);
  if (size_t known = kernels->functionCount; number >= known) {
    size_t count = 2 * number + 8;
    auto *functions = static_cast<Handle *>(std::realloc(
        static_cast<void *>(kernels->functions), count * sizeof(Handle)));
    if (!functions)
      return fail("there is not enough memory"), nullptr;
    std::fill(functions + known, functions + count, nullptr);
    kernels->functions = functions;
    kernels->functionCount = count;
  }
  if (Handle function = kernels->functions[number])
    return function;
  if (sharedBytes > device.capacity.sharedBytes) {
    fail("a kernel needs %d bytes of shared memory, but CUDA device %d has %d; "
         "%s",
         sharedBytes, device.ordinal, device.capacity.sharedBytes,
         wrongDeviceAdvice);
    return nullptr;
  }
  std::array<char, 32> name{};
  std::snprintf(name.data(), name.size(), PW_KERNEL_PREFIX "%zu", number);
  Handle function = nullptr;
  if (!platform.check(
          driver.cuModuleGetFunction(&function, kernels->module, name.data()),
          "find a kernel") ||
      (sharedBytes &&
       !platform.check(driver.cuFuncSetAttribute(
                           function, attributeDynamicSharedBytes, sharedBytes),
                       "give a kernel its shared memory")))
    return nullptr;
  return kernels->functions[number] = function;
}

/// Unused kernels may still be queued, on any stream. So this must wait for the
/// whole device, and does that only once for many programs.
void Launcher::unloadUnused() {
  constexpr int minUnused = 32;
  int unused = 0;
  for (LoadedKernels *each = device.loaded; each; each = each->next) {
    // -1 marks those that lost their last user before the wait.
    if (each->users <= 0) {
      each->users = -1;
      ++unused;
    }
  }
  // A capture may be waiting for the platform's mutex.
  if (unused < minUnused || pthread_mutex_trylock(&platform.captureMutex))
    return;
  int status = driver.cuCtxSynchronize();
  pthread_mutex_unlock(&platform.captureMutex);
  if (status)
    return;
  for (LoadedKernels **link = &device.loaded; *link;) {
    if ((*link)->users >= 0) {
      link = &(*link)->next;
      continue;
    }
    driver.cuModuleUnload((*link)->module);
    std::free(static_cast<void *>((*link)->functions));
    std::free(std::exchange(*link, (*link)->next));
  }
}

/// CUDA calls back once the graph, its copies and their launches are all gone.
bool Launcher::lendToGraph(Handle graph) {
  auto giveBack = [](void *own) { --static_cast<LoadedKernels *>(own)->users; };
  auto check = [&](int status) {
    return platform.check(status, "tie the kernels to the graph");
  };
  Handle object = nullptr;
  if (!check(driver.cuUserObjectCreate(&object, kernels, giveBack, 1,
                                       objectNoDestructorSync)))
    return false;
  ++kernels->users;
  return check(driver.cuGraphRetainUserObject(graph, object, 1, objectMove));
}

} // namespace pw::runtime::cuda

void pwrt_launch_matmul(pwrt_launcher *launcher, int64_t width, int64_t batch,
                        int64_t rows, int64_t columns, int64_t terms, int64_t a,
                        int64_t a_batch_stride, int64_t a_stride,
                        int64_t a_step, int64_t b, int64_t b_batch_stride,
                        int64_t b_stride, int64_t b_step, int64_t c) {
  pwrt_product product{width,
                       batch,
                       rows,
                       columns,
                       terms,
                       {a, a_batch_stride, a_stride, a_step},
                       {b, b_batch_stride, b_stride, b_step},
                       c};
  launcher->multiply(launcher, &product);
}

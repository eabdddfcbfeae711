// Devices, their memory, and kernels on them.

#ifndef PW_LIB_RUNTIME_CUDA_H
#define PW_LIB_RUNTIME_CUDA_H

#include "lib/Runtime/Capacity.h"
#include "lib/Runtime/CudaDriver.h"
#include "pw/abi.h"

#include <array>
#include <atomic>
#include <pthread.h>
#include <utility>

namespace pw::runtime::cuda {

constexpr int maxDevices = 32;

class Platform;
struct Step;
struct StreamState;

/// A program's kernels on one device.
struct LoadedKernels {
  Handle module;
  /// The program, and each CUDA graph that launches them.
  std::atomic<int64_t> users;
  LoadedKernels *next;
  /// How many programs the device loaded before.
  size_t serial;
  /// By number; null until a kernel's first launch. They need the mutex.
  Handle *functions = nullptr;
  size_t functionCount = 0;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
};

/// A device's primary context, which other libraries in the process share.
struct Device {
  Platform *platform;
  int ordinal;
  Capacity capacity;
  Handle context, pool, blas;
  /// What NVIDIA advises for cuBLAS on this generation.
  size_t workspaceBytes;
  LoadedKernels *loaded = nullptr;
  size_t loadCount = 0;
  /// For the first streams that pw is called on.
  std::array<StreamState *, 16> streams{};
};

/// What a stream's calls leave for its later ones.
struct Reuse {
  /// The largest block of memory that it keeps for one purpose.
  size_t keptBytes = 0;
  /// Whether launches that repeat become graphs.
  bool replays = false;
  /// Whether no other thread may wait for the whole device now, which CUDA
  /// refuses during a capture. Only then do products go into graphs.
  bool (*isAlone)() = [] { return false; };
};

/// The system's driver, or the simulator. Nothing is loaded before it is
/// needed.
class Platform {
public:
  using Loader = bool (*)(Driver &);
  constexpr Platform(Loader loadDriver, Loader loadBlas, Reuse reuse = {})
      : reuse(reuse), loadDriver(loadDriver), loadBlas(loadBlas) {}

  static Platform &getSystem();
  Device *open(int ordinal);
  /// Does not open the device, which would take some of its memory.
  bool readCapacity(int ordinal, Capacity &capacity);

  /// It may change only while no call runs.
  Reuse reuse;

private:
  friend class Stream;
  friend class Module;
  friend class Launcher;

  bool check(int status, const char *action) const;
  /// These need the mutex.
  bool start();
  bool describe(int ordinal, Capacity &capacity);

  Loader loadDriver, loadBlas;
  Driver driver{};
  bool hasDriver = false, hasBlas = false;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  /// Held while pw captures, since nobody may then wait for the whole device.
  pthread_mutex_t captureMutex = PTHREAD_MUTEX_INITIALIZER;
  std::array<Device, maxDevices> devices{};
};

/// Queues work on a stream, and makes its device current for its own lifetime.
/// Test it before use.
class Stream {
public:
  /// A null `handle` is CUDA's default stream.
  Stream(Device &device, Handle handle);
  ~Stream();
  Stream(const Stream &) = delete;
  explicit operator bool() const { return isCurrent; }

  /// From the device's pool, in the order of the stream; 0 for failure.
  Address allocate(size_t bytes);
  bool release(Address address);
  bool copy(Address to, Address from, size_t bytes);
  /// A number travels inside the queued work, so the host does not wait and a
  /// graph can capture it. For more bytes, this waits for the stream.
  bool upload(Address to, const void *from, size_t bytes);
  /// Waits for the stream, and so reports a kernel that faulted.
  bool download(void *to, Address from, size_t bytes);
  bool wait();
  /// For every stream of the device, those of other libraries too.
  bool waitForAll();
  /// How long the device takes over what `work` queues.
  bool time(bool (*work)(void *), void *data, float &milliseconds);

protected:
  Device &device;
  Platform &platform;
  const Driver &driver;
  Handle handle;

private:
  bool isCurrent;
};

/// Kernels, which are loaded on each device once. They outlive this object,
/// since they may be queued or in a graph. So its end calls nothing of CUDA's,
/// and may come at any time: a later load unloads them.
class Module {
public:
  explicit Module(const void *image) : image(image) {}
  ~Module();
  Module(const Module &) = delete;

  /// The launches and products of the last call.
  std::atomic<int64_t> lastSteps = 0;

private:
  friend class Launcher;

  const void *image;
  std::array<LoadedKernels *, maxDevices> loaded{};
};

/// What compiled code launches through. It may hold work back until `flush`.
class Launcher : public pwrt_launcher, public Stream {
public:
  /// If it `traps`, a bad index stops the device, so that nobody waits for it.
  Launcher(Device &device, Handle stream, Module &module, bool traps = false);
  ~Launcher();
  bool hasFailed() const { return failed; }
  /// Queues all work so far. False if any of it has failed.
  bool flush();
  /// The launches and products so far.
  int64_t countSteps() const { return stepCount; }
  bool replays() const { return state && platform.reuse.replays; }

  enum class Purpose : uint8_t {
    Scratch,
    Copies,
    Workspace,
    Numbers,
    Counters
  };
  static constexpr size_t purposeCount = 5;
  /// Memory until the call ends, once for each purpose; 0 for failure.
  Address take(Purpose purpose, size_t bytes);
  /// Puts a number of the host's on the device, unless it is there from an
  /// earlier call. A call may have `maxNumbers`.
  Address placeNumber(const void *from, size_t bytes);
  static constexpr size_t maxNumbers = 256;

private:
  // Cuda.cpp
  bool load(Module &module);
  bool explainRefusal(const Module &module, int status, const char *log);
  Handle findKernel(size_t number, int sharedBytes);
  void unloadUnused();
  bool lendToGraph(Handle graph);

  // CudaLauncher.cpp
  void holdState();
  bool isCaptured() const { return captureStatus; }
  bool avoidsWaits() const { return traps || isCaptured(); }
  Address getCounters();
  bool addLaunch(int64_t kernel, int64_t blocks, int64_t x, int64_t y,
                 int64_t *words, int64_t count);
  bool addProduct(const pwrt_product &product);
  bool add(const Step &step, int64_t *words);
  bool queue(const Step &step, int64_t *words);
  bool queueRecording();
  Handle buildGraph();
  bool linkSteps(Handle &graph);
  bool captureSteps(Handle &graph);
  bool hasPinnedRoom(size_t bytes);
  bool startReading(Address from, size_t bytes);
  bool waitAndRead(void *to, Address from, size_t bytes);

  // CudaProducts.cpp
  bool multiplyMatrices(const pwrt_product &product);
  /// The results of the batch lie `resultStride` elements apart. With `adds`,
  /// the product is added to what they hold.
  bool callBlas(const pwrt_product &product, int64_t resultStride, bool adds);

  LoadedKernels *kernels = nullptr;
  int captureStatus = 0;
  /// Null if the call has to do without.
  StreamState *state = nullptr;
  /// What was taken from the pool for this call alone, by purpose.
  std::array<Address, purposeCount> borrowed{};
  /// Calls on other streams share the cuBLAS handle, but not its workspace.
  Address workspace = 0, numbers = 0, zeros = 0;
  size_t numberCount = 0;
  int64_t stepCount = 0;
  /// The address and the bytes of a fetch that is under way.
  std::pair<Address, size_t> started;
  bool traps, failed;
};

} // namespace pw::runtime::cuda

#endif // PW_LIB_RUNTIME_CUDA_H

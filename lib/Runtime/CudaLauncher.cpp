// The work of one call: its memory, its launches, and what it reads back.

#include "lib/Runtime/CudaStreamState.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Lock.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

namespace pw::runtime::cuda {

Launcher::Launcher(Device &device, Handle stream, Module &module, bool traps)
    : pwrt_launcher{
          [](pwrt_launcher *base, auto... arguments) {
            auto &self = static_cast<Launcher &>(*base);
            self.failed = self.failed || !self.addLaunch(arguments...);
          },
          [](pwrt_launcher *base, const pwrt_product *product) {
            auto &self = static_cast<Launcher &>(*base);
            self.failed = self.failed || !self.addProduct(*product);
          },
          [](pwrt_launcher *base, void *to, int64_t from, int64_t bytes) {
            auto &self = static_cast<Launcher &>(*base);
            self.failed = self.failed || !self.waitAndRead(to, from, bytes);
            if (self.failed)
              std::memset(to, 0, bytes);
          },
          [](pwrt_launcher *base) -> int64_t {
            return static_cast<Launcher &>(*base).avoidsWaits();
          },
          [](pwrt_launcher *base, int64_t from, int64_t bytes) {
            auto &self = static_cast<Launcher &>(*base);
            self.failed = self.failed || !self.startReading(from, bytes);
          },
          [](pwrt_launcher *base) {
            return static_cast<Launcher &>(*base).getCounters();
          }},
      Stream(device, stream), traps(traps), failed(!*this || !load(module)) {
  if (!failed && !isCaptured())
    holdState();
}

Launcher::~Launcher() {
  // A failure here would hide the call's own; the device's next call meets it.
  for (Address address : borrowed)
    if (address)
      driver.cuMemFreeAsync(address, handle);
  if (!state)
    return;
  state->recording.clear();
  state->isHeld.store(false, std::memory_order_release);
}

/// A call can do without, if there are many streams or another thread has it.
void Launcher::holdState() {
  uint64_t id = 0;
  if (driver.cuStreamGetId(handle, &id))
    return;
  Lock lock(platform.mutex);
  for (StreamState *&each : device.streams) {
    if (!each) {
      void *memory = std::malloc(sizeof(StreamState));
      if (!memory)
        return;
      (each = new (memory) StreamState)->id = id;
    }
    if (each->id != id)
      continue;
    if (!each->isHeld.exchange(true, std::memory_order_acquire))
      state = each;
    return;
  }
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Address Launcher::take(Purpose purpose, size_t bytes) {
  auto number = static_cast<size_t>(purpose);
  bool isSmall = purpose == Purpose::Numbers || purpose == Purpose::Counters;
  if (!state || (!isSmall && bytes > platform.reuse.keptBytes))
    return borrowed[number] = allocate(bytes);
  StreamState::Memory &kept = state->memories[number];
  if (kept.address && bytes <= kept.bytes)
    return kept.address;
  if (Address old = std::exchange(kept.address, 0); old && !release(old))
    return 0;
  // Growth moves it, and so costs the stream its graphs.
  kept.bytes = isSmall ? bytes : std::bit_ceil(bytes);
  return kept.address = allocate(kept.bytes);
}

Address Launcher::getCounters() {
  if (zeros || failed)
    return zeros;
  Address *kept =
      state ? &state->memories[static_cast<size_t>(Purpose::Counters)].address
            : nullptr;
  if (kept && *kept)
    return zeros = *kept;
  zeros = take(Purpose::Counters, PW_COUNTER_BYTES);
  failed = !zeros ||
           !platform.check(
               driver.cuMemsetD32Async(zeros, 0, PW_COUNTER_BYTES / 4, handle),
               "fill memory");
  if (failed && kept)
    borrowed[static_cast<size_t>(Purpose::Counters)] = std::exchange(*kept, 0);
  return zeros;
}

Address Launcher::placeNumber(const void *from, size_t bytes) {
  if (!numbers)
    numbers = take(Purpose::Numbers, maxNumbers * sizeof(int64_t));
  if (!numbers)
    return 0;
  // Programs start at different places, so that each finds its numbers again.
  size_t place = (kernels->serial * 8 + numberCount++) % maxNumbers;
  auto address = numbers + static_cast<Address>(place * sizeof(int64_t));
  std::array<uint32_t, 2> halves{};
  std::memcpy(halves.data(), from, bytes);
  for (size_t half = 0; 4 * half < bytes; ++half) {
    StreamState::Half fresh{};
    StreamState::Half &held = state ? state->numbers[2 * place + half] : fresh;
    if (held.isKnown && held.bits == halves[half])
      continue;
    held = {halves[half],
            upload(address + static_cast<Address>(4 * half), &halves[half], 4)};
    if (!held.isKnown)
      return 0;
  }
  return address;
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

bool Launcher::addLaunch(int64_t kernel, int64_t blocks, int64_t x, int64_t y,
                         int64_t *words, int64_t count) {
  if (!blocks)
    return true;
  if (blocks < 0 || blocks > INT32_MAX)
    return fail("a kernel needs %" PRId64 " blocks, but CUDA allows %d", blocks,
                INT32_MAX);
  auto sharedBytes = static_cast<int>(kernel >> 32);
  Handle function = findKernel(kernel & UINT32_MAX, sharedBytes);
  return function && add({function, static_cast<uint32_t>(blocks),
                          static_cast<uint32_t>(x), static_cast<uint32_t>(y),
                          static_cast<uint32_t>(sharedBytes), count},
                         words);
}

bool Launcher::addProduct(const pwrt_product &product) {
  if (!workspace)
    workspace = take(Purpose::Workspace, device.workspaceBytes);
  std::array<int64_t, 1 + sizeof product / sizeof(int64_t)> words{workspace};
  std::memcpy(&words[1], &product, sizeof product);
  return workspace && add({nullptr, 0, 0, 0, 0, words.size()}, words.data());
}

bool Launcher::add(const Step &step, int64_t *words) {
  ++stepCount;
  if (!state || !platform.reuse.replays)
    return queue(step, words);
  if (!step.function && !platform.reuse.isAlone())
    return flush() && queue(step, words);
  if (!state->recording.hasRoomFor(step.count) && !flush())
    return false;
  std::copy_n(words, step.count, state->recording.add(step));
  return true;
}

using Parameters = std::array<void *, PW_MAX_KERNEL_WORDS>;

static void **pointAt(int64_t *words, int64_t count, Parameters &parameters) {
  for (int64_t i = 0; i < count; ++i)
    parameters[i] = &words[i];
  return parameters.data();
}

bool Launcher::queue(const Step &step, int64_t *words) {
  if (!step.function) {
    pwrt_product product;
    std::memcpy(&product, words + 1, sizeof product);
    return multiplyMatrices(product);
  }
  Parameters parameters;
  return platform.check(
      driver.cuLaunchKernel(step.function, step.blocks, 1, 1, step.x, step.y, 1,
                            step.sharedBytes, handle,
                            pointAt(words, step.count, parameters), nullptr),
      "run a kernel");
}

bool Launcher::queueRecording() {
  return state->recording.forEach(
      [&](Step &step) { return queue(step, step.getWords()); });
}

bool Launcher::flush() {
  if (!state || failed)
    return !failed;
  Recording &run = state->recording;
  Handle graph = nullptr;
  if (run.isWorthAGraph()) {
    GraphCache::Verdict verdict = state->graphs.find(run, driver);
    graph = verdict.wantsGraph ? buildGraph() : verdict.graph;
  }
  failed = !(
      graph ? platform.check(driver.cuGraphLaunch(graph, handle), "run a graph")
            : queueRecording());
  run.clear();
  return !failed;
}

//===----------------------------------------------------------------------===//
// Graphs. A failure is no error: the run is then queued step by step.
//===----------------------------------------------------------------------===//

Handle Launcher::buildGraph() {
  Handle graph = nullptr, ready = nullptr;
  bool isWhole =
      state->recording.hasProducts() ? captureSteps(graph) : linkSteps(graph);
  if (!isWhole || driver.cuGraphInstantiateWithFlags(&ready, graph, 0))
    ready = nullptr;
  if (graph)
    driver.cuGraphDestroy(graph);
  if (!state->graphs.add(state->recording, ready, *kernels) && ready)
    driver.cuGraphExecDestroy(std::exchange(ready, nullptr));
  return ready;
}

bool Launcher::linkSteps(Handle &graph) {
  Handle last = nullptr;
  return !driver.cuGraphCreate(&graph, 0) &&
         state->recording.forEach([&](Step &step) {
           Parameters parameters;
           KernelNode node{step.function,
                           {step.blocks, 1, 1},
                           {step.x, step.y, 1},
                           step.sharedBytes,
                           pointAt(step.getWords(), step.count, parameters),
                           {}};
           Handle before = last;
           return !driver.cuGraphAddKernelNode(
               &last, graph, before ? &before : nullptr, before ? 1 : 0, &node);
         });
}

/// CUDA's default stream cannot be captured, so this takes one of its own.
bool Launcher::captureSteps(Handle &graph) {
  if (!state->captureStream &&
      driver.cuStreamCreate(&state->captureStream, streamNonBlocking))
    return false;
  Lock lock(platform.captureMutex);
  if (driver.cuStreamBeginCapture(state->captureStream, captureRelaxed))
    return false;
  Handle own = std::exchange(handle, state->captureStream);
  bool isQueued = queueRecording();
  handle = own;
  return !driver.cuStreamEndCapture(state->captureStream, &graph) && isQueued;
}

//===----------------------------------------------------------------------===//
// Fetches
//===----------------------------------------------------------------------===//

/// A copy to memory that is not pinned goes through a buffer of the driver's,
/// and makes the host wait at once.
bool Launcher::hasPinnedRoom(size_t bytes) {
  if (!state || bytes > StreamState::fetchBytes)
    return false;
  if (!state->fetched &&
      driver.cuMemHostAlloc(&state->fetched, StreamState::fetchBytes, 0))
    state->fetched = nullptr;
  return state->fetched;
}

bool Launcher::startReading(Address from, size_t bytes) {
  if (avoidsWaits() || !hasPinnedRoom(bytes))
    return true;
  auto check = [&](int status) {
    return platform.check(status, "copy from the device");
  };
  started = {from, bytes};
  return flush() &&
         (state->fetchEvent ||
          check(driver.cuEventCreate(&state->fetchEvent, eventWithoutTime))) &&
         check(driver.cuMemcpyDtoHAsync(state->fetched, from, bytes, handle)) &&
         check(driver.cuEventRecord(state->fetchEvent, handle));
}

bool Launcher::waitAndRead(void *to, Address from, size_t bytes) {
  if (isCaptured())
    return fail(
        "a CUDA graph cannot capture this call: the host runs a loop or "
        "a branch of it, and must wait for its condition");
  if (!flush())
    return false;
  if (!hasPinnedRoom(bytes))
    return download(to, from, bytes);
  bool hasArrived =
      std::exchange(started, {}) == std::pair(from, bytes)
          ? platform.check(driver.cuEventSynchronize(state->fetchEvent),
                           "finish its work")
          : download(state->fetched, from, bytes);
  std::memcpy(to, state->fetched, bytes);
  return hasArrived;
}

} // namespace pw::runtime::cuda

void pwrt_launch(pwrt_launcher *launcher, int64_t kernel, int64_t blocks,
                 int64_t x, int64_t y, int64_t *words, int64_t count) {
  launcher->launch(launcher, kernel, blocks, x, y, words, count);
}

void pwrt_fetch(pwrt_launcher *launcher, void *to, int64_t from,
                int64_t bytes) {
  launcher->fetch(launcher, to, from, bytes);
}

void pwrt_start_fetch(pwrt_launcher *launcher, int64_t from, int64_t bytes) {
  launcher->start_fetch(launcher, from, bytes);
}

int64_t pwrt_counters(pwrt_launcher *launcher) {
  return launcher->counters(launcher);
}

int64_t pwrt_is_captured(pwrt_launcher *launcher) {
  return launcher->is_captured(launcher);
}

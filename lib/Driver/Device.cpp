#include "lib/Driver/Device.h"

#include "lib/IO/Status.h"
#include "lib/Simulator/Simulator.h"
#include "llvm/ADT/DenseMap.h"

#include <bit>
#include <chrono>
#include <mutex>

using namespace llvm;
using namespace pw::runtime;

namespace pw {
namespace {

cuda::Address getAddress(const Tensor &tensor) {
  return std::bit_cast<cuda::Address>(tensor.buffer.get());
}

/// Lent buffers that were dropped. That may happen on any thread, even inside a
/// callback of CUDA's, where no call of the driver is allowed.
struct Returned {
  std::mutex mutex;
  DenseMap<cuda::Device *, std::vector<Buffer>> buffers;

  static Returned &get() {
    // Never destroyed: a buffer may outlive main.
    static auto *returned = new Returned;
    return *returned;
  }
};

template <typename Copy>
Expected<std::vector<Tensor>> transfer(ArrayRef<Tensor> tensors,
                                       const Place &place, const Place &target,
                                       Copy copy) {
  std::vector<Tensor> copies = tensors;
  if (!place.device)
    return copies;
  cuda::Stream stream(*place.device, place.stream);
  for (auto [from, to] : zip(tensors, copies)) {
    if (Error error = allocateTensor(from.type, target).moveInto(to))
      return error;
    if (!stream || !copy(stream, to, from, from.type.getBytes().value_or(0)))
      return takeRuntimeError();
  }
  return copies;
}

} // namespace

Error takeRuntimeError() { return makeError(getStatus(), getError()); }

Expected<cuda::Device *> openDevice(Backend backend, int ordinal) {
  if (backend == Backend::Cpu)
    return nullptr;
  cuda::Platform &platform = backend == Backend::Cuda
                                 ? cuda::Platform::getSystem()
                                 : simulator::getPlatform();
  if (cuda::Device *device = platform.open(ordinal))
    return device;
  return takeRuntimeError();
}

Backend getBackend(const Place &place) {
  if (!place.device)
    return Backend::Cpu;
  return place.device->platform == &simulator::getPlatform() ? Backend::CudaSim
                                                             : Backend::Cuda;
}

Expected<Tensor> allocateTensor(const TensorType &type, const Place &place) {
  std::optional<size_t> bytes = type.getBytes();
  if (!place.device || !bytes)
    return allocateTensor(type);
  cuda::Stream stream(*place.device, place.stream);
  cuda::Address address = stream ? stream.allocate(*bytes) : 0;
  if (!address)
    return takeRuntimeError();
  // There is nobody to tell of a failure; the device's next call will meet it.
  auto release = [place, address](std::byte *) {
    if (cuda::Stream later(*place.device, place.stream); later)
      later.release(address);
  };
  return Tensor{type, Buffer(std::bit_cast<std::byte *>(address), release)};
}

Tensor lend(Tensor tensor, const Place &place) {
  if (!place.device)
    return tensor;
  std::byte *address = tensor.buffer.get();
  auto giveBack = [device = place.device,
                   own = std::move(tensor.buffer)](std::byte *) mutable {
    std::scoped_lock lock(Returned::get().mutex);
    Returned::get().buffers[device].push_back(std::move(own));
  };
  return {std::move(tensor.type), Buffer(address, std::move(giveBack))};
}

Error reclaimLent(const Place &place) {
  std::vector<Buffer> dropped;
  if (place.device) {
    std::scoped_lock lock(Returned::get().mutex);
    dropped.swap(Returned::get().buffers[place.device]);
  }
  if (dropped.empty())
    return Error::success();
  if (cuda::Stream stream(*place.device, place.stream);
      !stream || !stream.waitForAll())
    return takeRuntimeError();
  return Error::success();
}

Expected<std::vector<Tensor>> upload(ArrayRef<Tensor> tensors,
                                     const Place &place) {
  return transfer(
      tensors, place, place,
      [](cuda::Stream &stream, Tensor &to, const Tensor &from, size_t bytes) {
        return stream.upload(getAddress(to), from.buffer.get(), bytes);
      });
}

Expected<std::vector<Tensor>> download(ArrayRef<Tensor> tensors,
                                       const Place &place) {
  return transfer(
      tensors, place, {},
      [](cuda::Stream &stream, Tensor &to, const Tensor &from, size_t bytes) {
        return stream.download(to.buffer.get(), getAddress(from), bytes);
      });
}

Expected<double> timeWork(const Place &place, function_ref<Error()> work) {
  if (!place.device) {
    auto start = std::chrono::steady_clock::now();
    if (Error error = work())
      return error;
    return std::chrono::duration<double, std::micro>(
               std::chrono::steady_clock::now() - start)
        .count();
  }
  auto queue = [](void *data) {
    Error error = (*static_cast<function_ref<Error()> *>(data))();
    if (!error)
      return true;
    auto [status, text] = takeStatus(std::move(error));
    return fail(status, text.c_str());
  };
  float milliseconds = 0;
  if (cuda::Stream stream(*place.device, place.stream);
      !stream || !stream.time(queue, &work, milliseconds))
    return takeRuntimeError();
  return 1e3 * milliseconds;
}

} // namespace pw

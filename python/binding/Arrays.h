// Arrays on their way in and out, through DLPack.

#ifndef PW_PYTHON_BINDING_ARRAYS_H
#define PW_PYTHON_BINDING_ARRAYS_H

#include "lib/Driver/DLPack.h"
#include "lib/Driver/Device.h"
#include "lib/Driver/Signature.h"
#include "lib/IO/Status.h"
#include "lib/Runtime/Threads.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace pw::python {

namespace nb = nanobind;

/// Becomes pw.Error.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Becomes an error that is an IndexError too.
struct BadIndex : Failure {
  using Failure::Failure;
};

/// Becomes an error that is a FloatingPointError too.
struct NotFinite : Failure {
  using Failure::Failure;
};

inline void check(llvm::Error error) {
  if (!error)
    return;
  auto [status, text] = takeStatus(std::move(error));
  if (status == Status::BadIndex)
    throw BadIndex(text);
  if (status == Status::NotFinite)
    throw NotFinite(text);
  throw Failure(text);
}

template <typename T>
T check(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

/// DLPack 1's table of C functions, which older headers lack.
struct ExchangeApi {
  uint32_t major, minor;
  void *previous, *allocate, *takeOwned, *wrap;
  int (*describe)(PyObject *array, DLTensor *tensor);
  int (*getStream)(int deviceType, int device, void **stream);
};

/// How one kind of array is handled; pw/_core.pyi describes the fields.
struct Framework {
  nb::object convert, fromCapsule, declines, isWatched, getThreads,
      findAllocator;
  /// By Element.
  nb::tuple types;
  const ExchangeApi *exchange;
  runtime::Team team;
};

/// Sets the function that gives a type's Framework, or None for no array.
void setFrameworkFinder(nb::object finder);

/// The arguments of one call.
class Operands {
public:
  /// Unless it `asks`, the caller knows that no array needs Python's help.
  explicit Operands(bool asks = true) : asks(asks) {}
  Operands(const Operands &) = delete;

  /// Takes arrays and Python's numbers. False for anything else, and for an
  /// array that needs Python's help first.
  /// The tuple must outlive this.
  bool read(const nb::tuple &arguments);
  /// Takes further operands, which `getObject` does not give. There must be
  /// room, since the views that exist must not move.
  bool append(const nb::tuple &arguments);
  bool hasRoomFor(size_t count) const {
    return words.size() + count * 2 * PW_MAX_RANK <= words.capacity();
  }

  /// Appends numbers that tell apart element types and shapes.
  void appendKey(llvm::SmallVectorImpl<int64_t> &key) const;
  llvm::ArrayRef<View> getViews() const { return views; }
  int getDevice() const { return device.get(); }
  nb::handle getObject(size_t position) const { return objects[position]; }
  /// Null for NumPy.
  const Framework *getFramework() const { return framework; }

  /// Copies to the device those of the host's scalars that a call cannot take
  /// from the host.
  void moveScalars(const Place &place, const Signature &signature);
  llvm::ArrayRef<size_t> getHostScalars() const { return hostScalars; }

private:
  bool readNumber(nb::handle argument);
  bool readArray(nb::handle argument);
  bool describe(nb::handle argument, DLTensor &tensor);
  bool describeNumPy(nb::handle argument, DLTensor &tensor);
  bool describeByProtocol(nb::handle argument, DLTensor &tensor);

  bool asks;
  llvm::ArrayRef<PyObject *> objects;
  llvm::SmallVector<View, 8> views;
  llvm::SmallVector<nb::ndarray<nb::ro>, 8> arrays;
  /// What views point into: numbers, and copies of shapes and strides, which
  /// another thread could change.
  llvm::SmallVector<int64_t, 128> words;
  llvm::SmallVector<size_t, 8> hostScalars;
  /// Of the NumPy array that is being read.
  std::array<int64_t, PW_MAX_RANK> strides;
  std::vector<Tensor> moved;
  CommonDevice device;
  const Framework *framework = nullptr;
};

/// A contiguous view as a tensor that does not own its memory.
Tensor borrow(const View &view);

/// The capsule owns the tensor's memory. `device` is -1 for the CPU.
nb::object toCapsule(Tensor tensor, int device);
nb::object toNumPy(Tensor tensor);
nb::object toArray(Tensor tensor, int device, const Framework *framework);
/// The element of a NumPy array without axes, as NumPy's scalar.
nb::object toScalar(nb::handle array);
/// A contiguous array from the framework's own allocator, and its address.
std::pair<nb::object, int64_t> allocateArray(const View &like,
                                             nb::handle allocator,
                                             const Framework &framework);

} // namespace pw::python

#endif // PW_PYTHON_BINDING_ARRAYS_H

// A function that can be called, whether the JIT or a library has its code.

#ifndef PW_LIB_DRIVER_CALLABLE_H
#define PW_LIB_DRIVER_CALLABLE_H

#include "lib/Driver/Device.h"
#include "lib/Driver/Signature.h"

namespace pw {

/// Machine code for one kind of call.
struct Code {
  /// Keeps the code in memory.
  std::shared_ptr<void> owner;
  pwrt_code entry;
  std::unique_ptr<runtime::cuda::Module> kernels;
  /// Counted only if they were compiled in this process.
  int64_t kernelCount = 0;
};

/// A contiguous copy of a tensor on the host.
llvm::Expected<Tensor> copyView(const View &view);

/// Many threads may call one function at once.
class Callable {
public:
  explicit Callable(Signature signature) : signature(std::move(signature)) {}
  virtual ~Callable() = default;
  Callable(const Callable &) = delete;

  const Signature &getSignature() const { return signature; }

  /// The tensors lie at the place. The inputs that host a result are
  /// overwritten.
  llvm::Expected<std::vector<Tensor>> call(llvm::ArrayRef<Tensor> inputs,
                                           const Place &place);
  /// The same for tensors on the host.
  llvm::Expected<std::vector<Tensor>>
  callFromHost(llvm::ArrayRef<Tensor> inputs, const Place &place);

  /// Code for these inputs. If its `prepare` refuses them, that of the next
  /// attempt is tried; null where an attempt has none.
  virtual llvm::Expected<const Code *>
  getCode(llvm::ArrayRef<View> inputs, const Place &place, int attempt) = 0;
  static constexpr int maxAttempts = 2;
  /// The function of Program::deriveIndexTest, or null.
  virtual llvm::Expected<Callable *> getIndexTest() { return nullptr; }

private:
  Signature signature;
};

/// One call: first the sizes, then the work.
class Call {
public:
  Call(Callable &function, const Place &place)
      : function(function), place(place) {}

  /// Checks the inputs, and compiles what they need. It reads no element.
  llvm::Error prepare(llvm::ArrayRef<View> inputs);

  /// Says that a prepared input is one number on the host, though the call is
  /// on a device. It must host no result. There may be Launcher::maxNumbers.
  void takeFromHost(size_t input) {
    extents[input].host = runtime::Extent::onHost;
  }

  llvm::ArrayRef<int64_t> getResultShape(size_t result) const;
  size_t getScratchBytes() const { return frame[PW_FRAME_SCRATCH_BYTES]; }
  /// On a device. The memory must stay until the call's work has run.
  void lendScratch(int64_t address, size_t bytes) {
    place.scratch = address;
    place.scratchBytes = bytes;
  }
  int64_t getKernelCount() const { return code->kernelCount; }

  /// The inputs that were prepared must still exist. If it fails, each input
  /// that hosts a result is as it was, or else the error says so.
  llvm::Error run(llvm::ArrayRef<View> results);

private:
  llvm::Error fillFrame(llvm::ArrayRef<View> inputs);
  llvm::Error locate(const View &view, size_t slot, const char *role,
                     size_t number);
  llvm::Expected<View> makeDense(const View &view, const char *role,
                                 size_t number);
  llvm::Expected<bool> foreseesBadIndex();

  Callable &function;
  Place place;
  const Code *code = nullptr;
  llvm::SmallVector<int64_t, 128> frame;
  llvm::SmallVector<runtime::Extent, 16> extents;
  llvm::SmallVector<size_t, 8> resultSlots;
  /// The inputs, if those that host results are too large to be saved.
  llvm::SmallVector<View, 8> testedInputs;
  /// Contiguous stand-ins, each with the tensor that it stands for.
  std::vector<std::pair<View, Tensor>> standIns;
};

} // namespace pw

#endif // PW_LIB_DRIVER_CALLABLE_H

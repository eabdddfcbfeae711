// NumPy's .npz: a zip archive of .npy files.

#ifndef PW_LIB_IO_NPZ_H
#define PW_LIB_IO_NPZ_H

#include "lib/IO/Zip.h"
#include "llvm/Support/MemoryBuffer.h"

namespace pw {

class Npz {
public:
  static llvm::Expected<Npz> open(llvm::StringRef path);

  bool has(llvm::StringRef name) const { return arrays.contains(name); }
  std::string listNames() const;
  llvm::Expected<Tensor> read(llvm::StringRef name) const;

private:
  std::unique_ptr<llvm::MemoryBuffer> file;
  /// By their names without `.npy`.
  ZipMembers arrays;
};

/// As numpy.savez saves arrays by position.
void encodeNpz(llvm::ArrayRef<Tensor> tensors, llvm::raw_ostream &stream);

} // namespace pw

#endif // PW_LIB_IO_NPZ_H

// NumPy's .npz: a zip archive of .npy files.

#ifndef PW_LIB_IO_NPZ_H
#define PW_LIB_IO_NPZ_H

#include "lib/IO/IO.h"

namespace pw {

class Npz {
public:
  static llvm::Expected<Npz> open(llvm::StringRef path);

  bool has(llvm::StringRef name) const {
    return llvm::is_contained(names, name);
  }
  std::string listNames() const;
  llvm::Expected<Tensor> read(llvm::StringRef name) const;

private:
  std::shared_ptr<void> file;
  std::vector<std::string> names;
};

/// As numpy.savez saves arrays by position. The stream must be able to seek.
void encodeNpz(llvm::ArrayRef<Tensor> tensors, llvm::raw_fd_ostream &stream);

} // namespace pw

#endif // PW_LIB_IO_NPZ_H

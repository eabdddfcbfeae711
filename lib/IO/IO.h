// Tensors as users give and get them: files, literals and text.

#ifndef PW_LIB_IO_IO_H
#define PW_LIB_IO_IO_H

#include "lib/IO/Tensor.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <functional>

namespace llvm {
struct fltSemantics;
} // namespace llvm

namespace pw {

template <typename... Arguments>
llvm::Error makeError(const char *format, Arguments &&...arguments) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Arguments>(arguments)...));
}

// Elements.cpp
const llvm::fltSemantics &getSemantics(Element element);
double getFloat(const Tensor &tensor, int64_t index);
int64_t getInteger(const Tensor &tensor, int64_t index);
/// Rounds to nearest.
void setFloat(const Tensor &tensor, int64_t index, double value);
/// Wraps.
void setInteger(const Tensor &tensor, int64_t index, int64_t value);

// Npy.cpp
constexpr llvm::StringLiteral npyMagic = "\x93NUMPY";
llvm::Expected<Tensor> decodeNpy(llvm::StringRef bytes);
void encodeNpy(const Tensor &tensor, llvm::raw_ostream &stream);

// Literal.cpp
bool isLiteral(llvm::StringRef text);
/// `seed` chooses the numbers of `rand` and `randn`.
llvm::Expected<Tensor> parseLiteral(llvm::StringRef text, uint64_t seed);

// Files.cpp
struct OutputFile {
  std::string path;
  std::function<void(llvm::raw_fd_ostream &)> write;
};
/// Replaces all of the files or none.
llvm::Error writeFiles(llvm::ArrayRef<OutputFile> files);
/// For tools: a library must leave the process's signal handlers alone.
void removeDraftsOnSignal();

// Inputs.cpp

/// Reads values in order, but that the members of an .npz go to the `names`
/// that they have. `flag` is for messages.
llvm::Expected<std::vector<Tensor>>
readTensors(llvm::ArrayRef<std::string> values,
            llvm::ArrayRef<std::string> names, llvm::StringRef flag);

// Print.cpp
/// The shortest text that reads back as the same element.
std::string formatElement(const Tensor &tensor, int64_t index);
std::string formatIndex(const TensorType &type, int64_t index);
/// Leaves out the middle of long axes.
void printTensor(const Tensor &tensor, llvm::raw_ostream &stream);

// Compare.cpp
struct Tolerance {
  /// By default, what suits the element type.
  std::optional<double> relative, absolute;
};
/// Fails with the worst element, if any is further than absolute +
/// relative·|expected|.
llvm::Error compareTensors(const Tensor &actual, const Tensor &expected,
                           Tolerance tolerance);

} // namespace pw

#endif // PW_LIB_IO_IO_H

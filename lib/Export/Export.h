// Compiles programs ahead of time, into a C library and its header.

#ifndef PW_LIB_EXPORT_EXPORT_H
#define PW_LIB_EXPORT_EXPORT_H

#include "lib/Driver/Compile.h"

namespace pw {

/// One function of a library. Its text is fit for C: no name of the user's
/// reaches a header, a symbol or a command as it was.
struct ExportedFunction {
  const Program *program;
  /// As `pw-run --entry` knows it.
  std::string name, origin;
  Backend backend;
  std::string symbol, comment;
  /// Of the arguments, then of the results.
  std::vector<std::string> parameters;
};

/// What a library exports.
class Interface {
public:
  /// The symbols' prefix comes from the file's name, such as `gelu` for
  /// libgelu.so.
  explicit Interface(llvm::StringRef path);

  /// `summary` goes into the header. The program must outlive this.
  llvm::Error add(const Program &program, std::string name, std::string origin,
                  llvm::StringRef summary, Backend backend);

  std::string prefix;
  std::vector<ExportedFunction> functions;

private:
  llvm::StringMap<std::string> owners;
};

/// A parameter of a generated function.
struct Parameter {
  enum Kind : uint8_t { Input, Size, Output, Shape, Device, Stream } kind;
  std::string name;
  Element element = {};
};
/// Those of the function, or of its companion that gives the results' shapes.
std::vector<Parameter> listParameters(const ExportedFunction &function,
                                      bool ofShapes);

std::string writeHeader(const Interface &interface);

/// The start of the symbols of one variant's code.
std::string getCodeSymbol(const ExportedFunction &function, int64_t level);
/// An object with the exported functions and the tables of include/pw/abi.h.
/// `levels` are those of the CPU code, the best first.
std::string writeDescriptors(const Interface &interface,
                             llvm::ArrayRef<int64_t> levels,
                             const CpuTarget &baseline, bool isShared);

struct ExportOptions {
  /// The processors to carry variants for; empty for the usual ones.
  std::vector<std::string> cpus;
  bool fastMath, isShared;
};
/// A static library with the code and the runtime.
llvm::Expected<std::string> writeArchive(const Interface &interface,
                                         const ExportOptions &options);

/// Runs the system's C compiler as the linker.
llvm::Expected<std::string> linkShared(llvm::StringRef archive);

} // namespace pw

#endif // PW_LIB_EXPORT_EXPORT_H

// Compiles programs ahead of time, into a C library and its header.

#ifndef PW_LIB_EXPORT_EXPORT_H
#define PW_LIB_EXPORT_EXPORT_H

#include "lib/Driver/Compile.h"
#include "llvm/IR/Module.h"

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

/// A library carries the runtime and needs the C library. A freestanding object
/// needs nothing, and its caller passes the scratch memory.
enum class Form : uint8_t { Shared, Static, Freestanding };

/// What a library exports.
class Interface {
public:
  /// The file's name gives the form, and the symbols' prefix: libgelu.so,
  /// libgelu.a and gelu.o all have `gelu`.
  static llvm::Expected<Interface> create(llvm::StringRef path);

  /// `summary` goes into the header. The program must outlive this.
  llvm::Error add(const Program &program, std::string name, std::string origin,
                  llvm::StringRef summary, Backend backend);

  std::string path, prefix;
  Form form;
  std::vector<ExportedFunction> functions;

private:
  llvm::StringMap<std::string> owners;
};

/// A parameter of a generated function.
struct Parameter {
  enum Kind : uint8_t {
    Input,
    Size,
    Output,
    Shape,
    Device,
    Stream,
    Scratch
  } kind;
  std::string name;
  Element element = {};
};
/// Those of the function, or of its companion that gives the results' shapes.
std::vector<Parameter> listParameters(const ExportedFunction &function,
                                      Form form, bool ofShapes);

/// What every header says of itself.
constexpr llvm::StringLiteral headerMark = "Written by pw-compile.";
std::string writeHeader(const Interface &interface);

/// The start of the symbols of one variant's code.
std::string getCodeSymbol(const ExportedFunction &function, int64_t level);
/// The exported functions and the tables of include/pw/abi.h. `levels` are
/// those of the CPU code, the best first.
std::unique_ptr<llvm::Module> writeDescriptors(const Interface &interface,
                                               llvm::ArrayRef<int64_t> levels,
                                               const CpuTarget &target,
                                               llvm::LLVMContext &context);

/// The machines that the code is for.
struct Platform {
  /// What all of them run.
  CpuTarget baseline;
  /// Each of another level, the best first.
  std::vector<CpuTarget> variants;
  llvm::MemoryBufferRef runtime;
  /// As in PipelineOptions.
  llvm::StringRef device = {};
};
/// A static library with the code and the runtime.
llvm::Expected<std::string> writeArchive(const Interface &interface,
                                         const Platform &platform,
                                         bool fastMath);
llvm::Expected<std::string> writeFreestanding(const Interface &interface,
                                              const Platform &platform,
                                              bool fastMath);

/// Runs the C compiler for that triple as the linker.
llvm::Expected<std::string> linkShared(llvm::StringRef archive,
                                       const llvm::Triple &triple);

struct ExportOptions {
  /// Empty for that of the first processor, or else this machine's.
  std::string triple;
  /// The processors to carry variants for; empty for the usual ones.
  std::vector<std::string> cpus;
  bool fastMath;
  /// The GPU to compile for; empty for this machine's.
  std::string device = {};
};
/// Replaces the library and its header, or neither.
llvm::Error writeExport(const Interface &interface,
                        const ExportOptions &options);

} // namespace pw

#endif // PW_LIB_EXPORT_EXPORT_H

// A program that Python can call.

#ifndef PW_PYTHON_BINDING_EXECUTABLE_H
#define PW_PYTHON_BINDING_EXECUTABLE_H

#include "lib/Driver/Jit.h"
#include "lib/Runtime/Cores.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Interrupt.h"
#include "python/binding/Arrays.h"

namespace pw::python {

struct Settings {
  /// 0 for the framework's, or else the cores that the process may use.
  int64_t threads = 0;
  /// What runs arrays that are on a CUDA device.
  Backend gpu = Backend::Cuda;
};
Settings &getSettings();

class Executable {
public:
  using Pointer = std::shared_ptr<Executable>;

  /// With `findsNan`, a result that is not finite is an error at its origin.
  static Pointer parse(llvm::StringRef text, bool fastMath, bool findsNan);
  Executable(Program program, bool fastMath, size_t finiteResults);
  ~Executable();

  /// The results, as arrays of the operands' framework. One that is stored in
  /// an argument is that very array. For `traps`, see Place.
  nb::tuple run(Operands &operands, bool traps = false);
  /// For a caller that has the results' memory and not the GIL. On a device it
  /// only queues the work. It chooses the threads itself.
  llvm::Error runInto(llvm::ArrayRef<View> inputs, llvm::ArrayRef<View> results,
                      Place place);

  /// Programs made from this one; see Program.
  Pointer withVjp(llvm::ArrayRef<int64_t> wrt) const;
  Pointer withResults(llvm::ArrayRef<int64_t> positions) const;
  std::pair<Pointer, Pointer> split(llvm::ArrayRef<int64_t> wrt) const;
  Pointer bind(Program::Binding binding, const Operands &constants) const;
  const Program &getProgram() const { return *program; }

  /// A stage by the name that `pw-run --emit` gives it, or "explain".
  std::string show(llvm::StringRef what, const Operands &operands) const;
  /// See Program::printFunctions.
  std::string print(llvm::StringRef prefix) const;
  /// The table of `pw-run --profile`. With a path, it writes the trace too.
  std::string profile(const Operands &operands, int64_t repeat,
                      const std::string &tracePath) const;
  /// Writes a library with this one function, as pw-compile does.
  void exportTo(const std::string &path, const std::string &name,
                const std::string &triple,
                const std::vector<std::string> &cpus) const;

private:
  /// `own` of its results are the user's, and the rest only kept for later.
  Pointer adopt(Program derived, size_t own = SIZE_MAX) const;
  llvm::Error checkResults(llvm::ArrayRef<View> inputs,
                           llvm::ArrayRef<View> results) const;

  /// An interrupted compile may still use these when the Executable is gone.
  std::unique_ptr<Program> program;
  bool fastMath;
  /// How many of the first results must be finite.
  size_t finiteResults;
  std::unique_ptr<Jit> jit;
};

const CpuTarget &getHost();

/// Each op at Stage::Pw, as pw/_core.pyi describes.
nb::list listOps(const Program &program);

/// Adds what JAX needs to call an Executable from a compiled program.
void bindXla(nb::module_ &module);

/// Of the OpenMP libraries in the process, the one that knows the most cores.
runtime::OpenMpPlaces findOpenMp();

/// Runs Python's signal handlers; true if one raised an exception.
bool checkSignals(void *);

/// Throws what a signal handler has raised. If the work's error says that
/// arguments are lost, so does a note on the exception.
[[noreturn]] inline void throwInterruption(llvm::Error error) {
  nb::python_error raised;
  if (std::string text = toString(std::move(error));
      text.ends_with(runtime::lostArguments))
    raised.value().attr("add_note")(text.c_str());
  throw std::move(raised);
}

/// Runs `work`, which returns an Expected. Meanwhile other Python threads run,
/// and Ctrl-C is answered.
template <typename Work>
auto withoutGil(Work work) {
  runtime::InterruptScope scope(checkSignals);
  auto result = [&] {
    nb::gil_scoped_release released;
    return work();
  }();
  if (!scope.isRaised())
    return check(std::move(result));
  throwInterruption(result.takeError());
}

/// The same with `lock`. `work` may outlive the caller, so it
/// captures no reference to a local.
template <typename Work>
auto inCompiler(const CompilerLock &lock, Work work) {
  return withoutGil([&] { return runInCompiler(lock, std::move(work)); });
}

} // namespace pw::python

#endif // PW_PYTHON_BINDING_EXECUTABLE_H

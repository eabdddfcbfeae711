// Compiles a program into a C library and its header.

#include "lib/Driver/Library.h"
#include "lib/Export/Export.h"
#include "tools/Tool.h"
#include "llvm/Support/InitLLVM.h"

#include <deque>

using namespace llvm;
using namespace pw;

namespace {

struct Flags {
  cl::OptionCategory category{"pw-compile options"};
  cl::cat own{category};
  cl::opt<std::string> file{cl::Positional, cl::Required, cl::desc("FILE"),
                            own};
  cl::opt<std::string> output{
      "o", cl::Required, cl::value_desc("library"), own,
      cl::desc("libNAME.so, libNAME.a, or NAME.o for a freestanding object; "
               "the header is written beside it")};
  cl::list<std::string> entries{
      "entry", cl::CommaSeparated, cl::value_desc("name"), own,
      cl::desc("The functions to export; by default every public one")};
  cl::list<int64_t> grad{
      "grad", cl::CommaSeparated, cl::value_desc("0,1"), own,
      cl::desc("Add F_grad, with the gradients of the sum of the results")};
  cl::list<int64_t> vjp{"vjp", cl::CommaSeparated, cl::value_desc("0,1"), own,
                        cl::desc("Add F_vjp, which also takes cotangents")};
  cl::list<int64_t> split{"split", cl::CommaSeparated, cl::value_desc("0,1"),
                          own,
                          cl::desc("Add the pair F_forward and F_backward")};
  cl::list<Backend> backends{
      "target", cl::CommaSeparated, cl::desc("What to carry code for"), own,
      cl::values(clEnumValN(Backend::Cpu, "cpu", "It is always carried"),
                 clEnumValN(Backend::Cuda, "cuda", "Add F_cuda, with PTX"))};
  cl::opt<std::string> triple{
      "triple", cl::value_desc("name"), own,
      cl::desc("The machine to compile for, such as aarch64-linux-gnu")};
  cl::list<std::string> cpus{
      "cpu", cl::CommaSeparated, cl::value_desc("name"), own,
      cl::desc("The processors to carry variants for; by default x86-64, "
               "x86-64-v3 and x86-64-v4")};
  cl::opt<std::string> device{"device", cl::value_desc("name"), own,
                              cl::desc("The GPU to compile for, such as a100; "
                                       "by default the one that is present")};
  cl::opt<bool> fastMath{"fast-math",
                         cl::desc("Allow results to change for speed"), own};
};

class Exporter {
public:
  explicit Exporter(const Flags &flags)
      : interface(check(Interface::create(flags.output))), flags(flags) {}

  void addWithDerivatives(Program written) {
    std::string name = written.getSignature().name;
    const Program &program = add(std::move(written), name, "", "@{0}.");
    auto derive = [&](Program derived, StringRef kind, ArrayRef<int64_t> wrt,
                      const Twine &summary) {
      std::string positions =
          formatv("{0:$[, ]}", make_range(wrt.begin(), wrt.end()));
      add(std::move(derived), name + "_" + kind.str(),
          describeOrigin(kind, wrt, name),
          (summary + "\n * It differentiates by the arguments at " + positions +
           ".")
              .str());
    };
    if (!flags.grad.empty())
      derive(check(program.withGradients(flags.grad)), "grad", flags.grad,
             "The results of @{0}, then the gradients of their sum.");
    if (!flags.vjp.empty())
      derive(check(program.withVjp(flags.vjp)), "vjp", flags.vjp,
             "Takes the arguments of @{0}, then a cotangent for each float "
             "result.\n * Gives the results, then the gradients.");
    if (flags.split.empty())
      return;
    auto [forward, backward] = check(program.split(flags.split));
    derive(std::move(forward), "forward", flags.split,
           "@{0} gives the results, then the values to keep.");
    derive(std::move(backward), "backward", flags.split,
           "@{0} takes the kept values, then the cotangents, and gives the "
           "gradients.");
  }

  Interface interface;

private:
  const Program &add(Program program, const std::string &name,
                     const std::string &origin, StringRef summary) {
    const Program &kept = programs.emplace_back(std::move(program));
    check(interface.add(kept, name, origin, summary, Backend::Cpu));
    if (is_contained(flags.backends, Backend::Cuda))
      check(interface.add(kept, name, origin, summary, Backend::Cuda));
    return kept;
  }

  const Flags &flags;
  std::deque<Program> programs;
};

void run(const Flags &flags) {
  if (flags.device.getNumOccurrences()) {
    if (!is_contained(flags.backends, Backend::Cuda))
      check(makeError("--device names a GPU, so it needs --target cuda"));
    check(checkGpuName(flags.device));
  }
  Exporter exporter(flags);
  Program source = check(Program::parseModule(check(readSource(flags.file))));
  std::vector<std::string> names(flags.entries.begin(), flags.entries.end());
  if (names.empty())
    names = source.getPublicNames();
  // With none, the empty name finds `main` or says what there is.
  if (names.empty())
    names.emplace_back();
  for (const std::string &name : names)
    exporter.addWithDerivatives(check(source.select(name)));
  check(writeExport(exporter.interface, {flags.triple,
                                         {flags.cpus.begin(), flags.cpus.end()},
                                         flags.fastMath,
                                         flags.device}));
}

} // namespace

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  Flags flags;
  parseFlags(argc, argv, "Compiles a pw program into a C library\n",
             flags.category);
  run(flags);
  return finish();
}

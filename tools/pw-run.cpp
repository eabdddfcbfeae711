// Compiles a program and runs it on tensors from files or the command line.

#include "lib/Driver/GradientCheck.h"
#include "lib/Driver/Jit.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

using namespace llvm;
using namespace pw;

namespace {

enum class Backend : uint8_t { Cpu, Reference };
enum class Emit : uint8_t { Pw, Linalg, Kernel, Vector, LLVM, Assembly };

struct Flags {
  cl::OptionCategory category{"pw-run options"};
  cl::cat own{category};
  cl::opt<std::string> file{cl::Positional, cl::Required, cl::desc("FILE"),
                            own};
  cl::opt<std::string> entry{
      "entry", cl::value_desc("name"), own,
      cl::desc("The function to run; by default main, or the only public one")};
  cl::list<std::string> inputs{
      "input", cl::value_desc("value"), own,
      cl::desc("An argument: FILE.npy, 2x2xf32=1,2,3,4, 2x2xf32=7 or "
               "64x768xf32=randn")};
  cl::list<std::string> outputs{
      "output", cl::value_desc("file.npy"), own,
      cl::desc("Where to save a result; without any, results are printed")};
  cl::list<std::string> expected{"expect", cl::value_desc("value"), own,
                                 cl::desc("What a result must be")};
  cl::opt<double> relative{"rtol",
                           cl::desc("The relative tolerance of --expect"), own};
  cl::opt<double> absolute{"atol",
                           cl::desc("The absolute tolerance of --expect"), own};
  cl::list<int64_t> wrt{"grad", cl::CommaSeparated, cl::value_desc("0,1"), own,
                        cl::desc("Also give the gradients of the sum of the "
                                 "results by these arguments")};
  cl::opt<bool> checkGrad{
      "check-grad",
      cl::desc("Hold the gradients against finite differences in f64"), own};
  cl::opt<Backend> backend{
      "target", cl::desc("Where to run"), own,
      cl::values(
          clEnumValN(Backend::Cpu, "cpu", "Compiled (the default)"),
          clEnumValN(Backend::Reference, "reference", "The interpreter"))};
  cl::opt<std::string> cpu{"cpu", cl::init("native"), cl::value_desc("name"),
                           own, cl::desc("The processor to compile for")};
  cl::opt<bool> fastMath{"fast-math",
                         cl::desc("Allow results to change for speed"), own};
  cl::opt<bool> general{
      "no-specialize", cl::desc("Compile without looking at the inputs' sizes"),
      own};
  cl::opt<int64_t> threads{
      "threads", cl::init(runtime::getDefaultThreads()), own,
      cl::desc("By default, the cores that this process may use")};
  cl::opt<Emit> emit{
      "emit", cl::desc("Print a stage and stop"), own,
      cl::values(clEnumValN(Emit::Pw, "pw",
                            "With derivatives written and calls inlined"),
                 clEnumValN(Emit::Linalg, "linalg", "Before fusion"),
                 clEnumValN(Emit::Kernel, "kernel", "After fusion"),
                 clEnumValN(Emit::Vector, "vector", "Loops of vectors"),
                 clEnumValN(Emit::LLVM, "llvm", "LLVM IR"),
                 clEnumValN(Emit::Assembly, "asm", "Assembly"))};
  cl::opt<bool> explain{
      "explain", cl::desc("List the kernels, and why each is separate"), own};
  cl::opt<bool> benchmark{"benchmark",
                          cl::desc("Time whole calls, and print JSON"), own};
  cl::opt<int64_t> repeat{"repeat", cl::init(100),
                          cl::desc("The calls that --benchmark times"), own};
};

/// MLIR's diagnostics name their place and say "error:" themselves.
void check(Error error) {
  if (!error)
    return;
  std::string message = toString(std::move(error));
  outs().flush();
  errs() << (StringRef(message).contains("error: ") ? "" : "pw-run: error: ")
         << message << "\n";
  std::exit(1);
}

template <typename T>
T check(Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

std::vector<Tensor> readAll(const cl::list<std::string> &values) {
  std::vector<Tensor> tensors;
  for (const std::string &value : values) {
    Expected<Tensor> tensor = readTensor(value, tensors.size());
    if (!tensor)
      check(makeError("--{0} {1}: {2}", values.ArgStr, value,
                      toString(tensor.takeError())));
    tensors.push_back(std::move(*tensor));
  }
  return tensors;
}

Error checkFlags(const Flags &flags, const runtime::Signature &signature) {
  if (flags.threads < 1 || flags.threads > 256)
    return makeError("--threads must be from 1 to 256, but is {0}",
                     flags.threads.getValue());
  if (flags.repeat < 1 || flags.repeat > 100'000'000)
    return makeError("--repeat must be from 1 to 100000000, but is {0}",
                     flags.repeat.getValue());
  if (!(flags.relative >= 0 && flags.absolute >= 0))
    return makeError("--rtol and --atol must be numbers of at least 0");
  if (flags.benchmark && flags.backend == Backend::Reference)
    return makeError("--benchmark times compiled code, not --target reference");
  for (const cl::list<std::string> *list :
       {std::addressof(flags.outputs), std::addressof(flags.expected)})
    if (!list->empty() && list->size() != signature.results.size())
      return makeError("@{0} has {1} results, but --{2} is given {3} times",
                       signature.name, signature.results.size(), list->ArgStr,
                       list->size());
  return Error::success();
}

void emit(Compilation compilation, Emit what) {
  if (what >= Emit::LLVM) {
    outs() << check(compilation.generate(what == Emit::LLVM
                                             ? Compilation::Output::LLVMIR
                                             : Compilation::Output::Assembly));
    return;
  }
  check(compilation.lowerTo(static_cast<Stage>(what)));
  outs() << compilation.getModule() << "\n";
}

/// Times calls on a copy of each input that a call overwrites.
void benchmark(Jit &jit, const runtime::Signature &signature,
               std::vector<Tensor> inputs, int64_t repeat) {
  for (std::optional<size_t> host : signature.hosts) {
    if (!host)
      continue;
    Tensor original =
        std::exchange(inputs[*host], check(allocateTensor(inputs[*host].type)));
    std::copy_n(original.data<char>(), original.type.getBytes().value_or(0),
                inputs[*host].data<char>());
  }
  std::vector<double> times;
  for (int64_t call = -1 - repeat / 5; call < repeat; ++call) {
    auto start = std::chrono::steady_clock::now();
    check(jit.call(inputs));
    if (call >= 0)
      times.push_back(std::chrono::duration<double, std::micro>(
                          std::chrono::steady_clock::now() - start)
                          .count());
  }
  llvm::sort(times);
  const Jit::Statistics &statistics = jit.getStatistics();
  outs()
      << formatv(
             R"({{"median_us": {0:f3}, "compile_ms": {1:f1}, "kernels": {2}, "scratch_bytes": {3}})",
             (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2,
             statistics.compileTime.count(), statistics.kernels,
             statistics.scratchBytes)
      << "\n";
}

void report(const Flags &flags, ArrayRef<Tensor> results,
            ArrayRef<Tensor> expected) {
  auto getName = [&](size_t number) {
    size_t own = results.size() - flags.wrt.size();
    return number < own ? "result " + std::to_string(number)
                        : "gradient of argument " +
                              std::to_string(flags.wrt[number - own]);
  };
  auto given = [](const cl::opt<double> &flag) {
    return flag.getNumOccurrences() ? std::optional(flag.getValue())
                                    : std::nullopt;
  };
  for (auto [number, want] : enumerate(expected))
    if (Error error =
            compareTensors(results[number], want,
                           {given(flags.relative), given(flags.absolute)}))
      check(makeError("{0}: {1}", getName(number), toString(std::move(error))));
  if (!flags.outputs.empty())
    return check(writeTensors(
        std::vector<std::string>(flags.outputs.begin(), flags.outputs.end()),
        results));
  if (!expected.empty() || flags.benchmark || flags.checkGrad || flags.explain)
    return;
  for (auto [number, result] : enumerate(results))
    printTensor(result, outs() << getName(number) << ": ");
}

void run(Flags &flags) {
  Program written =
      check(Program::parse(check(readSource(flags.file)), flags.entry));
  std::optional<Program> differentiated;
  if (!flags.wrt.empty())
    differentiated = check(written.withGradients(flags.wrt));
  const Program &program = differentiated ? *differentiated : written;
  const runtime::Signature &signature = program.getSignature();
  check(checkFlags(flags, signature));
  CpuTarget target = check(CpuTarget::create(flags.cpu));
  std::vector<Tensor> inputs = readAll(flags.inputs),
                      expected = readAll(flags.expected);

  bool onlyShows = flags.emit.getNumOccurrences() ||
                   (flags.explain && !flags.benchmark && !flags.checkGrad &&
                    flags.outputs.empty() && expected.empty());
  if (std::string mismatch = signature.check(inputs);
      !mismatch.empty() && !(onlyShows && inputs.empty()))
    check(createStringError(mismatch));
  auto compile = [&](Forms forms) {
    return Compilation(program, target, {flags.fastMath, forms},
                       flags.general ? Assumptions()
                                     : specialize(signature, inputs));
  };
  // With standard output taken by the JSON, the rest goes beside it.
  raw_ostream &remarks = flags.benchmark ? errs() : outs();
  if (flags.emit.getNumOccurrences())
    return emit(
        compile(inputs.empty() || flags.general ? Forms::Both : Forms::Equal),
        flags.emit);
  if (flags.explain) {
    Compilation compilation = compile(Forms::Equal);
    check(compilation.lowerTo(Stage::Vector));
    explain(compilation.getModule(), remarks);
  }
  if (onlyShows)
    return;

  JitOptions options{flags.fastMath, !flags.benchmark, !flags.general,
                     flags.threads};
  auto makeRunner = [&](const Program &of) -> Runner {
    if (flags.backend == Backend::Reference)
      return
          [&of](ArrayRef<Tensor> arguments) { return of.interpret(arguments); };
    return [jit = std::make_shared<Jit>(of, target, options)](
               ArrayRef<Tensor> arguments) { return jit->call(arguments); };
  };
  if (flags.checkGrad) {
    std::vector<int64_t> wrt = flags.wrt;
    for (auto [position, input] : enumerate(inputs))
      if (flags.wrt.empty() && isFloat(input.type.element))
        wrt.push_back(static_cast<int64_t>(position));
    check(checkGradients(written, inputs, wrt, makeRunner, remarks));
  }
  if (!flags.benchmark)
    return report(flags, check(makeRunner(program)(inputs)), expected);
  Jit jit(program, target, options);
  benchmark(jit, signature, inputs, flags.repeat);
  report(flags, check(jit.call(inputs)), expected);
}

} // namespace

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  // LLVM's link-time optimiser has a flag of this name.
  if (cl::Option *taken = cl::getRegisteredOptions().lookup("threads"))
    taken->removeArgument();
  Flags flags;
  cl::HideUnrelatedOptions(flags.category);
  cl::SetVersionPrinter(
      [](raw_ostream &stream) { stream << "pw " << getBuildId() << "\n"; });
  if (!cl::ParseCommandLineOptions(argc, argv,
                                   "Compiles and runs a pw program\n", &errs()))
    check(makeError("the command line is not valid; see --help"));
  run(flags);
  outs().flush();
  if (std::error_code error = outs().error()) {
    outs().clear_error();
    check(makeError("cannot write the output: {0}", error.message()));
  }
  return 0;
}

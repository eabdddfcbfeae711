// Compiles a program and runs it on tensors from files or the command line.

#include "lib/Driver/Benchmark.h"
#include "lib/Driver/Estimate.h"
#include "lib/Driver/Explain.h"
#include "lib/Driver/GradientCheck.h"
#include "lib/Driver/Jit.h"
#include "lib/Driver/Library.h"
#include "lib/Driver/NonFinite.h"
#include "lib/Driver/Profile.h"
#include "lib/IO/Npz.h"
#include "lib/Runtime/Threads.h"
#include "mlir/IR/AsmState.h"
#include "tools/Tool.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/StringSaver.h"

#include <fstream>

using namespace llvm;
using namespace pw;

namespace {

/// The compiled ones are numbered as Backend's.
enum class Target : uint8_t { Cpu, Cuda, CudaSim, Reference };

bool isNpz(StringRef path) { return path.ends_with_insensitive(".npz"); }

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
      cl::desc("An argument: FILE.npy, FILE.npz, 2x2xf32=1,2,3,4, 2x2xf32=7 or "
               "64x768xf32=randn")};
  cl::list<std::string> outputs{
      "output", cl::value_desc("file.npy"), own,
      cl::desc("Where to save a result, or one .npz for all; without any, "
               "results are printed")};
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
  cl::opt<Target> target{
      "target", cl::desc("Where to run"), own,
      cl::values(
          clEnumValN(Target::Cpu, "cpu", "Compiled (the default)"),
          clEnumValN(Target::Cuda, "cuda", "On an NVIDIA GPU"),
          clEnumValN(Target::CudaSim, "cuda-sim",
                     "The GPU's kernels on the CPU, with checks"),
          clEnumValN(Target::Reference, "reference", "The interpreter"))};
  cl::opt<std::string> cpu{"cpu", cl::init("native"), cl::value_desc("name"),
                           own, cl::desc("The processor to compile for")};
  cl::opt<std::string> device{"device", cl::value_desc("name"), own,
                              cl::desc("The GPU to compile for, such as a100; "
                                       "by default the one that is present")};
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
      cl::values(
          clEnumValN(Emit::Pw, "pw",
                     "With derivatives written and calls inlined"),
          clEnumValN(Emit::Linalg, "linalg", "Before fusion"),
          clEnumValN(Emit::Kernel, "kernel", "After fusion"),
          clEnumValN(Emit::Vector, "vector", "Loops of vectors, or launches"),
          clEnumValN(Emit::LLVM, "llvm", "LLVM IR"),
          clEnumValN(Emit::Assembly, "asm", "Assembly"),
          clEnumValN(Emit::Target, "target", "The description of the machine"),
          clEnumValN(Emit::NVVM, "nvvm", "The GPU's LLVM IR"),
          clEnumValN(Emit::Ptx, "ptx", "The GPU's assembly"))};
  cl::opt<bool> explain{
      "explain", cl::desc("List the kernels, and why each is separate"), own};
  cl::opt<bool> estimate{
      "estimate", own,
      cl::desc("Foresee a call's time on a GPU, print JSON and stop")};
  cl::opt<bool> benchmark{"benchmark",
                          cl::desc("Time whole calls, and print JSON"), own};
  cl::opt<bool> profile{
      "profile", cl::desc("Time each kernel against the machine's limits"),
      own};
  cl::opt<std::string> trace{
      "trace", cl::value_desc("file.json"), own,
      cl::desc("Profile, and save the calls as a trace for Perfetto")};
  cl::opt<int64_t> repeat{
      "repeat", cl::init(100), own,
      cl::desc("The calls that --benchmark or --profile times")};
  cl::opt<bool> findNan{
      "find-nan", own,
      cl::desc("Fail at the op that made a NaN or an infinity of a result")};
  cl::opt<bool> batch{
      "batch", own,
      cl::desc("Take each line of FILE as a command line, in one process")};

  bool profiles() const { return profile || trace.getNumOccurrences(); }

  bool savesAllInOneArchive() const {
    return outputs.size() == 1 && isNpz(outputs.front());
  }

  Backend getBackend() const {
    if (emit >= Emit::NVVM || estimate)
      return Backend::Cuda;
    return target == Target::Reference
               ? Backend::Cpu
               : static_cast<Backend>(target.getValue());
  }
};

/// What the command line gives for one function.
struct Values {
  std::vector<Tensor> inputs, expected;
};

Error checkFlags(const Flags &flags) {
  if (flags.threads < 1 || flags.threads > runtime::maxThreads)
    return makeError("--threads must be from 1 to {0}, but is {1}",
                     runtime::maxThreads, flags.threads.getValue());
  if (flags.repeat < 1 || flags.repeat > 100'000'000)
    return makeError("--repeat must be from 1 to 100000000, but is {0}",
                     flags.repeat.getValue());
  if (!(flags.relative >= 0 && flags.absolute >= 0))
    return makeError("--rtol and --atol must be numbers of at least 0");
  if (flags.benchmark && flags.target == Target::Reference)
    return makeError("--benchmark times compiled code, not --target reference");
  if (flags.profiles() && flags.target == Target::Reference)
    return makeError(
        "--profile and --trace time compiled kernels, not --target reference");
  if (flags.estimate && flags.target.getNumOccurrences() &&
      flags.target != Target::Cuda)
    return makeError("--estimate is for a GPU, so it needs --target cuda");
  if (flags.estimate && (flags.emit.getNumOccurrences() || flags.benchmark ||
                         flags.profiles() || flags.checkGrad || flags.findNan ||
                         !flags.outputs.empty() || !flags.expected.empty()))
    return makeError("--estimate runs nothing and prints only its JSON, so of "
                     "the other reports it allows only --explain");
  if (!flags.device.getNumOccurrences())
    return Error::success();
  if (flags.getBackend() == Backend::Cpu)
    return makeError(
        "--device names a GPU, so it needs --target cuda or cuda-sim");
  return checkGpuName(flags.device);
}

/// Whether some flag of MLIR's wants to watch the compiler at work.
bool watchesPasses() {
  return any_of(cl::getRegisteredOptions(), [](const auto &entry) {
    return entry.second->ArgStr.starts_with("mlir-") &&
           entry.second->getNumOccurrences();
  });
}

Values readValues(const Flags &flags, const Signature &signature) {
  check(checkFlags(flags));
  Values values{
      check(readTensors(flags.inputs, signature.argumentNames, "--input")),
      check(readTensors(flags.expected, {}, "--expect"))};
  for (auto [flag, count] :
       {std::pair("--output",
                  flags.savesAllInOneArchive() ? 0 : flags.outputs.size()),
        {"--expect", values.expected.size()}})
    if (count && count != signature.results.size())
      check(makeError("@{0} has {1} results, but {2} is given {3} times",
                      signature.name, signature.results.size(), flag, count));
  return values;
}

void report(const Flags &flags, ArrayRef<Tensor> results,
            ArrayRef<Tensor> expected, std::vector<OutputFile> files = {}) {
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
  for (auto [number, path] : enumerate(flags.outputs)) {
    ArrayRef<Tensor> saved =
        flags.savesAllInOneArchive() ? results : results.slice(number, 1);
    files.push_back(
        {path, [saved, isArchive = isNpz(path)](raw_fd_ostream &stream) {
           if (isArchive)
             return encodeNpz(saved, stream);
           encodeNpy(saved.front(), stream);
         }});
  }
  if (!files.empty()) {
    // If what was printed is lost, the run fails, and so must replace nothing.
    finish();
    return check(writeFiles(files));
  }
  if (!expected.empty() || flags.benchmark || flags.checkGrad ||
      flags.explain || flags.profile)
    return;
  for (auto [number, result] : enumerate(results))
    printTensor(result, outs() << getName(number) << ": ");
}

Place getPlace(const Flags &flags) {
  return {flags.threads, check(openDevice(flags.getBackend()))};
}

/// `jit` is the same function, or null if that is a library's.
void runCompiled(const Flags &flags, Callable &function, const Values &values,
                 const Jit *jit, std::vector<OutputFile> files = {}) {
  Place place = getPlace(flags);
  if (flags.benchmark) {
    Measurement measured =
        check(benchmark(function, values.inputs, place, flags.repeat));
    outs() << formatv(
        R"({{"median_us": {0:f3}, "compile_ms": {1:f1}, "kernels": {2}, "scratch_bytes": {3})",
        measured.medianMicroseconds, jit ? jit->getCompileTime().count() : 0.0,
        measured.kernels, measured.scratchBytes);
    // A library runs its chunks itself, with the runtime that it carries.
    if (jit && !place.device)
      outs() << formatv(R"(, "parallelism": {0:f1})",
                        check(Parallelism::measure(function, values.inputs))
                            .call.getParallelism());
    outs() << "}\n";
  }
  report(flags, check(function.callFromHost(values.inputs, place)),
         values.expected, std::move(files));
}

void runLibrary(const Flags &flags) {
  for (const cl::Option *flag : std::initializer_list<const cl::Option *>{
           &flags.emit, &flags.explain, &flags.checkGrad, &flags.cpu,
           &flags.device, &flags.fastMath, &flags.profile, &flags.trace,
           &flags.findNan, &flags.estimate})
    if (flag->getNumOccurrences())
      check(makeError("--{0} needs a program, but {1} is compiled already",
                      flag->ArgStr, flags.file.getValue()));
  if (flags.target > Target::Cuda)
    check(makeError("{0} is compiled already, so --target must be cpu or cuda",
                    flags.file.getValue()));
  reportCrashesAs(formatv("{0} crashed; it may be damaged, so compile it again",
                          flags.file.getValue()));
  std::unique_ptr<Callable> function = check(
      loadLibrary(flags.file, flags.entry, flags.wrt, flags.getBackend()));
  runCompiled(flags, *function, readValues(flags, function->getSignature()),
              nullptr);
}

void runProgram(const Flags &flags) {
  Program written =
      check(Program::parse(check(readSource(flags.file)), flags.entry));
  std::optional<Program> differentiated;
  if (!flags.wrt.empty())
    differentiated = check(written.withGradients(flags.wrt));
  const Program &program = differentiated ? *differentiated : written;
  const Signature &signature = program.getSignature();
  Values values = readValues(flags, signature);
  ArrayRef<Tensor> inputs = values.inputs;
  CpuTarget target = check(CpuTarget::create(flags.cpu));

  bool onlyShows = flags.emit.getNumOccurrences() || flags.estimate ||
                   (flags.explain && !flags.benchmark && !flags.checkGrad &&
                    !flags.profiles() && !flags.findNan &&
                    flags.outputs.empty() && values.expected.empty());
  if (!onlyShows || !inputs.empty())
    check(signature.check(getViews(inputs)));
  auto compile = [&] {
    Forms forms = inputs.empty() || flags.general || flags.estimate
                      ? Forms::Both
                      : Forms::Equal;
    return Compilation(
        program, target,
        {flags.fastMath, forms, flags.getBackend(), flags.device},
        Assumptions(signature, getViews(inputs), !flags.general,
                    flags.getBackend()));
  };
  // With standard output taken by the JSON, the rest goes beside it.
  raw_ostream &remarks = flags.benchmark || flags.estimate ? errs() : outs();
  if (flags.emit.getNumOccurrences()) {
    outs() << check(compile().print(flags.emit));
  } else if (flags.explain) {
    Compilation compilation = compile();
    remarks << check(explain(compilation, listSizes(getViews(inputs))));
  }
  if (flags.estimate) {
    Compilation compilation = compile();
    outs() << check(printEstimate(compilation, listSizes(getViews(inputs))));
  }
  if (onlyShows)
    return;

  if (flags.findNan)
    check(checkFinite(program, inputs, signature.results.size()));
  JitOptions options{flags.fastMath, !flags.benchmark && !watchesPasses(),
                     !flags.general, flags.device};
  if (flags.checkGrad) {
    auto makeRunner = [&](const Program &of) -> Runner {
      if (flags.target == Target::Reference)
        return [&of](ArrayRef<Tensor> arguments) {
          return of.interpret(arguments);
        };
      return [jit = std::make_shared<Jit>(of, target, options),
              place = getPlace(flags)](ArrayRef<Tensor> arguments) {
        return jit->callFromHost(arguments, place);
      };
    };
    std::vector<int64_t> wrt(flags.wrt.begin(), flags.wrt.end());
    for (auto [position, input] : enumerate(inputs))
      if (flags.wrt.empty() && isFloat(input.type.element))
        wrt.push_back(static_cast<int64_t>(position));
    check(checkGradients(written, inputs, wrt, makeRunner, remarks));
  }
  if (flags.target == Target::Reference)
    return report(flags, check(program.interpret(inputs)), values.expected);
  std::vector<OutputFile> files;
  if (flags.profiles()) {
    Profile profile = check(Profile::measure(program, target, options, inputs,
                                             getPlace(flags), flags.repeat));
    profile.printTable(remarks);
    if (flags.trace.getNumOccurrences())
      files.push_back({flags.trace, [profile](raw_ostream &stream) {
                         profile.printTrace(stream);
                       }});
  }
  Jit jit(program, target, options);
  runCompiled(flags, jit, values, &jit, std::move(files));
}

void run(const Flags &flags) {
  (isLibrary(flags.file) ? runLibrary : runProgram)(flags);
}

/// It reads a line only once the one before is done, so a caller can wait.
void runBatch(const Flags &flags, const char *tool) {
  std::ifstream lines(flags.file == "-" ? "/dev/stdin" : flags.file.c_str());
  if (!lines)
    check(makeError("cannot read {0}", flags.file.getValue()));
  for (std::string line; std::getline(lines, line); finish()) {
    BumpPtrAllocator memory;
    StringSaver saver(memory);
    SmallVector<const char *> words{tool};
    cl::TokenizeGNUCommandLine(line, saver, words);
    cl::ResetAllOptionOccurrences();
    if (!cl::ParseCommandLineOptions(static_cast<int>(words.size()),
                                     words.data(), "", &errs()) ||
        flags.batch)
      check(makeError("this line of the batch is not valid: {0}", line));
    run(flags);
    outs() << "done\n";
  }
}

} // namespace

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  // LLVM's link-time optimiser has a flag of this name.
  if (cl::Option *taken = cl::getRegisteredOptions().lookup("threads"))
    taken->removeArgument();
  // Before the flags, since --mlir-print-ir-after takes the name of a pass.
  registerPasses();
  mlir::registerAsmPrinterCLOptions();
  mlir::registerPassManagerCLOptions();
  mlir::registerDefaultTimingManagerCLOptions();
  Flags flags;
  parseFlags(argc, argv, "Compiles and runs a pw program\n", flags.category);
  mlir::DefaultTimingManager timer;
  mlir::applyDefaultTimingManagerCLOptions(timer);
  mlir::TimingScope timing = timer.getRootScope();
  Compilation::obeyMlirFlags(timing);
  if (flags.batch)
    runBatch(flags, argv[0]);
  else
    run(flags);
  return finish();
}

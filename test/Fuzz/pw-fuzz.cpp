// Fuzzes a parser with libFuzzer. PW_FUZZ names it: npy, literal, syntax or
// kernel.

#include "lib/Driver/Child.h"
#include "lib/Driver/Compile.h"
#include "test/Fuzz/KernelPasses.h"
#include "test/Fuzz/Mutations.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace pw;

namespace {

/// What is read must come back the same from a file.
void fuzzTensor(Expected<Tensor> tensor) {
  if (!tensor)
    return consumeError(tensor.takeError());
  std::string first, second;
  raw_string_ostream firstStream(first), secondStream(second);
  encodeNpy(*tensor, firstStream);
  encodeNpy(cantFail(decodeNpy(first)), secondStream);
  if (first != second)
    report_fatal_error("a tensor changed on its way through a file");
  printTensor(*tensor, nulls());
}

/// What verifies must print as text that verifies, and must compile or be
/// refused.
void fuzzSyntax(StringRef text) {
  static const CpuTarget target = cantFail(CpuTarget::create("native"));
  auto parse = [](StringRef source) -> Expected<Program> {
    auto buffer = copySource(source, "fuzzed");
    return buffer ? Program::parse(std::move(*buffer), "") : buffer.takeError();
  };
  Expected<Program> program = parse(text);
  if (!program)
    return consumeError(program.takeError());
  std::string printed;
  raw_string_ostream(printed) << *program->cloneModule();
  if (Error error = parse(printed).takeError())
    report_fatal_error(std::move(error));
  consumeError(Compilation(*program, target, {}, {}).lowerTo(Stage::LLVM));
}

void fuzzKernels(StringRef text) {
  for (auto detour : {0U, static_cast<unsigned>(xxh3_64bits(text))})
    if (Error error = fuzz::runKernelPasses(text, detour).takeError())
      report_fatal_error(std::move(error));
}

std::string mutateProgram(const std::string &text, std::minstd_rand &random) {
  static const std::array<std::vector<std::string>, 4> kinds{
      {{"0", "1", "2", "3", "5", "21", "64", "-1", "-2", "?", "100000",
        "4294967296", "9223372036854775807"},
       {"f16", "bf16", "f32", "f64", "i1", "i32", "i64"},
       {"add", "mul", "div", "pow", "max", "lt", "expand", "unexpand", "align",
        "conform", "mm", "mv", "ger"},
       {"sum", "mean", "reduce_max", "exp", "abs", "sin", "tril",
        "stop_gradient"}}};
  return fuzz::replaceToken(text, kinds, random);
}

StringRef getParser() {
  static const std::string parser =
      sys::Process::GetEnv("PW_FUZZ").value_or("");
  return parser;
}

} // namespace

extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  serveIfChild(*argc, *argv);
  setChildCommand({"/proc/self/exe"});
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (!is_contained({"syntax", "kernel"}, getParser()) || random() % 2)
    return LLVMFuzzerMutate(data, size, room);
  auto mutate = getParser() == "syntax" ? mutateProgram : fuzz::mutateKernels;
  std::string text = mutate({data, data + size}, random).substr(0, room);
  copy(text, data);
  return text.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  StringRef parser = getParser();
  StringRef bytes(reinterpret_cast<const char *>(data), size);
  if (parser == "npy")
    fuzzTensor(decodeNpy(bytes));
  else if (parser == "literal" && isLiteral(bytes))
    fuzzTensor(parseLiteral(bytes, 0));
  else if (parser == "syntax")
    fuzzSyntax(bytes);
  else if (parser == "kernel")
    fuzzKernels(bytes);
  return 0;
}

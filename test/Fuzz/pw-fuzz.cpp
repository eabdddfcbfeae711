// Fuzzes a parser with libFuzzer. PW_FUZZ names it: npy, literal or syntax.

#include "lib/Driver/Compile.h"
#include "llvm/Support/Process.h"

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

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const std::string parser =
      sys::Process::GetEnv("PW_FUZZ").value_or("");
  StringRef bytes(reinterpret_cast<const char *>(data), size);
  if (parser == "npy")
    fuzzTensor(decodeNpy(bytes));
  else if (parser == "literal" && isLiteral(bytes))
    fuzzTensor(parseLiteral(bytes, 0));
  else if (parser == "syntax")
    fuzzSyntax(bytes);
  return 0;
}

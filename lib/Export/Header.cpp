// The C header of a library.

#include "lib/Export/Export.h"

using namespace llvm;

namespace pw {
namespace {

constexpr StringLiteral conventions = R"( Do not edit.
 *
 * Tensors are contiguous and row-major, and the caller owns them. An f16 or a
 * bf16 is its 16 bits, and an i1 is a byte. Each `?` of an argument's type has a
 * size parameter.)";

constexpr const char *libraryRules =
    R"( A result may overlap an argument, but not another result.
 *
 * A function returns 0, or fails with a message in {0}_error(): it returns 2
 * for an index that is out of range, and 1 for anything else. After a 2, the
 * results hold nothing of use. Any number of threads may call at once. */
)";

constexpr const char *freestandingRules = R"(
 *
 * A call works on the caller's thread, in `scratch_bytes` of memory at
 * `scratch`. The function's companion tells how many it needs for given sizes.
 * Neither a result nor that memory may overlap anything else, but that a result
 * may be the argument that its comment names.
 *
 * A function returns 0, or 2 for an index that is out of range; the results then
 * hold nothing of use. It returns 1, and writes nothing, if sizes clash, if the
 * memory is too little, or if a tensor is null, not aligned or overlapped. */
)";

constexpr const char *opening = R"(
#ifndef PW_LIBRARY_{0}_H
#define PW_LIBRARY_{0}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif
)";

constexpr const char *libraryFunctions = R"(
/* Why this thread's last failed call failed. */
const char *{0}_error(void);

/* The most threads that a call uses, though never over 256; 0 or less for the
 * cores that the process may use. */
void {0}_set_threads(int threads);
)";

constexpr StringLiteral closing = R"(
#ifdef __cplusplus
}
#endif

#endif
)";

std::string declare(const Parameter &parameter) {
  static constexpr std::array elements{"uint16_t", "uint16_t", "float",
                                       "double",   "uint8_t",  "int32_t",
                                       "int64_t"};
  static constexpr std::array byKind{
      "const {1} *{0}", "int64_t {0}", "{1} *{0}", "int64_t *{0}",
      "int {0}",        "void *{0}",   "void *{0}"};
  return formatv(false, byKind[parameter.kind], parameter.name,
                 elements[static_cast<size_t>(parameter.element)]);
}

void writePrototype(const ExportedFunction &function, Form form, bool ofShapes,
                    raw_ostream &stream) {
  auto parameters =
      map_to_vector(listParameters(function, form, ofShapes), declare);
  stream << "int " << function.symbol << (ofShapes ? "_shapes(" : "(")
         << (parameters.empty() ? "void"
                                : "\n    " + join(parameters, ",\n    "))
         << ");\n";
}

void writeFunction(const ExportedFunction &function, Form form,
                   raw_ostream &stream) {
  const Signature &signature = function.program->getSignature();
  stream << "\n/* " << function.comment << "\n";
  if (function.backend == Backend::Cuda)
    stream << " * The tensors are on CUDA device number `device`. The work is "
              "queued on\n * `stream`, which is a cudaStream_t or null.\n";
  stream << " *\n";
  ArrayRef<std::string> names = function.parameters;
  for (const TensorType &type : signature.arguments)
    stream << " *   " << names.consume_front() << ": " << type.str() << "\n";
  for (auto [name, type, host] : zip(names, signature.results, signature.hosts))
    stream << " *   " << name << ": " << type.str()
           << (host ? "; pass the address of " + function.parameters[*host] +
                          " to spare a copy\n"
                    : "\n");
  stream << " */\n";
  writePrototype(function, form, false, stream);
  stream << "\n/* Checks the sizes, and writes each result's shape where it is "
            "not null. */\n";
  writePrototype(function, form, true, stream);
}

} // namespace

std::string writeHeader(const Interface &interface) {
  std::string text;
  raw_string_ostream stream(text);
  bool isLibrary = interface.form != Form::Freestanding;
  stream << "/* " << headerMark << conventions;
  for (const char *part : {isLibrary ? libraryRules : freestandingRules,
                           opening, isLibrary ? libraryFunctions : ""})
    stream << formatv(false, part, interface.prefix);
  for (const ExportedFunction &function : interface.functions)
    writeFunction(function, interface.form, stream);
  stream << closing;
  return text;
}

} // namespace pw

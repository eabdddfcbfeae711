// The C header of a library.

#include "lib/Export/Export.h"

using namespace llvm;

namespace pw {
namespace {

constexpr const char *opening = R"(/* Written by pw-compile. Do not edit.
 *
 * Tensors are contiguous and row-major, and the caller owns them. An f16 or a
 * bf16 is its 16 bits, and an i1 is a byte. Each `?` of an argument's type has a
 * size parameter. A result may overlap an argument, but not another result.
 *
 * A function returns 0, or fails with a message in {0}_error(): it returns 2
 * for an index that is out of range, and 1 for anything else. After a 2, the
 * results hold nothing of use. Any number of threads may call at once. */

#ifndef PW_LIBRARY_{0}_H
#define PW_LIBRARY_{0}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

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
  static constexpr std::array byKind{"const {1} *{0}", "int64_t {0}",
                                     "{1} *{0}",       "int64_t *{0}",
                                     "int {0}",        "void *{0}"};
  return formatv(false, byKind[parameter.kind], parameter.name,
                 elements[static_cast<size_t>(parameter.element)]);
}

void writePrototype(const ExportedFunction &function, bool ofShapes,
                    raw_ostream &stream) {
  auto parameters = map_to_vector(listParameters(function, ofShapes), declare);
  stream << "int " << function.symbol << (ofShapes ? "_shapes(" : "(")
         << (parameters.empty() ? "void"
                                : "\n    " + join(parameters, ",\n    "))
         << ");\n";
}

void writeFunction(const ExportedFunction &function, raw_ostream &stream) {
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
  writePrototype(function, false, stream);
  stream << "\n/* Checks the sizes, and writes each result's shape where it is "
            "not null. */\n";
  writePrototype(function, true, stream);
}

} // namespace

std::string writeHeader(const Interface &interface) {
  std::string text = formatv(opening, interface.prefix);
  raw_string_ostream stream(text);
  for (const ExportedFunction &function : interface.functions)
    writeFunction(function, stream);
  stream << closing;
  return text;
}

} // namespace pw

// The names in a library.

#include "lib/Export/Export.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace pw {
namespace {

std::string toIdentifier(StringRef name) {
  std::string identifier = name.str();
  std::ranges::replace_if(identifier, std::not_fn(isAlnum), '_');
  return identifier;
}

/// The source's names if they are distinct in C, and else numbers.
std::vector<std::string> nameParameters(const Signature &signature) {
  std::vector<std::string> names;
  names.reserve(signature.arguments.size() + signature.results.size());
  for (StringRef name : signature.argumentNames)
    names.push_back(!name.empty() && isAlpha(name.front())
                        ? toIdentifier(name)
                        : "arg" + std::to_string(names.size()));
  for (size_t result = 0; result < signature.results.size(); ++result)
    names.push_back("result" + std::to_string(result));
  if (StringSet<>(llvm::from_range, names).size() != names.size())
    for (size_t argument = 0; argument < signature.arguments.size(); ++argument)
      names[argument] = "arg" + std::to_string(argument);
  return names;
}

} // namespace

Interface::Interface(StringRef path) {
  StringRef stem = sys::path::stem(path);
  if (stem != "lib")
    stem.consume_front("lib");
  prefix = toIdentifier(stem);
  if (prefix.empty() || !isAlpha(prefix.front()))
    prefix.insert(0, "lib");
  for (StringRef own : {"error", "set_threads"})
    owners[prefix + "_" + own.str()] = "the library's own function";
  owners["pw_library"] = "the library's own table";
}

Error Interface::add(const Program &program, std::string name,
                     std::string origin, StringRef summary, Backend backend) {
  std::string symbol = prefix + "_" + toIdentifier(name) +
                       (backend == Backend::Cuda ? "_cuda" : "");
  if (StringRef(symbol).starts_with("pwrt_"))
    return makeError("the prefix pwrt is the runtime's; rename the library");
  for (const std::string &taken : {symbol, symbol + "_shapes"})
    if (auto [owner, isNew] = owners.try_emplace(taken, "@" + name); !isNew)
      return makeError("@{0} and {1} would both be {2} in C; rename one", name,
                       owner->second, taken);
  std::string comment =
      formatv(summary.str().c_str(), toIdentifier(program.getSignature().name));
  functions.push_back({&program, std::move(name), std::move(origin), backend,
                       symbol, comment,
                       nameParameters(program.getSignature())});
  return Error::success();
}

// Every name has a suffix, so none is a keyword.
std::vector<Parameter> listParameters(const ExportedFunction &function,
                                      bool ofShapes) {
  const Signature &signature = function.program->getSignature();
  std::vector<Parameter> list;
  ArrayRef<std::string> names = function.parameters;
  for (const TensorType &type : signature.arguments) {
    const std::string &name = names.consume_front();
    if (!ofShapes)
      list.push_back({Parameter::Input, name + "_data", type.element});
    for (auto [axis, size] : enumerate(type.shape))
      if (size == TensorType::anySize)
        list.push_back(
            {Parameter::Size, name + "_size" + std::to_string(axis)});
  }
  for (auto [type, name] : zip(signature.results, names))
    list.push_back({ofShapes ? Parameter::Shape : Parameter::Output,
                    name + (ofShapes ? "_shape" : "_data"), type.element});
  if (function.backend == Backend::Cuda && !ofShapes)
    list.insert(list.end(),
                {{Parameter::Device, "device"}, {Parameter::Stream, "stream"}});
  return list;
}

} // namespace pw

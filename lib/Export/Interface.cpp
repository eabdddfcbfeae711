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
  auto add = [&](ArrayRef<std::string> given, StringRef kind, bool areKept) {
    for (auto [number, name] : enumerate(given))
      names.push_back(areKept && !name.empty() && isAlpha(name.front())
                          ? toIdentifier(name)
                          : (kind + Twine(number)).str());
  };
  for (auto [ofArguments, ofResults] :
       {std::pair(true, true), {true, false}, {false, false}}) {
    names.clear();
    add(signature.argumentNames, "arg", ofArguments);
    add(signature.resultNames, "result", ofResults);
    if (StringSet<>(llvm::from_range, names).size() == names.size())
      break;
  }
  return names;
}

} // namespace

Expected<Interface> Interface::create(StringRef path) {
  static constexpr std::array<StringRef, 3> endings{".so", ".a", ".o"};
  const auto *ending = find(endings, sys::path::extension(path));
  if (ending == endings.end())
    return makeError("the file must end in .so or .a for a library, or in .o "
                     "for a freestanding object, but is {0}",
                     path);
  StringRef stem = sys::path::stem(path);
  if (stem != "lib")
    stem.consume_front("lib");
  Interface interface;
  interface.path = path;
  interface.form = static_cast<Form>(ending - endings.begin());
  std::string &prefix = interface.prefix = toIdentifier(stem);
  if (prefix.empty() || !isAlpha(prefix.front()))
    prefix.insert(0, "lib");
  for (StringRef own : {"error", "set_threads"})
    interface.owners[prefix + "_" + own.str()] = "the library's own function";
  interface.owners["pw_library"] = "the library's own table";
  return interface;
}

Error Interface::add(const Program &program, std::string name,
                     std::string origin, StringRef summary, Backend backend) {
  std::string symbol = prefix + "_" + toIdentifier(name) +
                       (backend == Backend::Cuda ? "_cuda" : "");
  if (form == Form::Freestanding && backend != Backend::Cpu)
    return makeError("a freestanding object cannot load CUDA; write a library");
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
                                      Form form, bool ofShapes) {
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
  if (form == Form::Freestanding && ofShapes)
    list.push_back({Parameter::Shape, "scratch_bytes"});
  else if (form == Form::Freestanding)
    list.insert(list.end(), {{Parameter::Scratch, "scratch"},
                             {Parameter::Size, "scratch_bytes"}});
  return list;
}

} // namespace pw

#include "lib/Driver/Library.h"

#include "lib/Driver/Child.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"

#include <dlfcn.h>

using namespace llvm;

namespace pw {
namespace {

Signature readSignature(const pwrt_function &function) {
  Signature signature{function.name, {}, {}, {}, {}};
  for (int64_t i = 0; i < function.arguments + function.results; ++i) {
    const pwrt_type &type = function.types[i];
    bool isArgument = i < function.arguments;
    (isArgument ? signature.arguments : signature.results)
        .push_back({static_cast<Element>(type.element),
                    {type.shape, type.shape + type.rank}});
    if (isArgument)
      signature.argumentNames.emplace_back(type.name);
    else
      signature.hosts.push_back(
          type.host < 0 ? std::nullopt : std::optional<size_t>(type.host));
  }
  return signature;
}

class LibraryFunction : public Callable {
public:
  LibraryFunction(const pwrt_function &function, const pwrt_code &entry)
      : Callable(readSignature(function)),
        code{nullptr, entry,
             std::make_unique<runtime::cuda::Module>(entry.image)} {}

  Expected<const Code *> getCode(ArrayRef<View> inputs, const Place &,
                                 int attempt) override {
    if (!all_of(inputs, std::mem_fn(&View::isContiguous)))
      return makeError("a compiled library takes contiguous tensors");
    return attempt ? nullptr : &code;
  }

private:
  Code code;
};

constexpr StringLiteral sealMark = "pw seal\n";
constexpr size_t hashBytes = LLVM_BLAKE3_OUT_LEN;

std::string hash(StringRef bytes) {
  return toStringRef(BLAKE3::hash(arrayRefFromStringRef(bytes))).str();
}

bool isSound(const pwrt_function *function) {
  if (function->arguments < 0 || function->results < 0 ||
      function->variants < 1 || !function->name || !function->origin)
    return false;
  auto isSoundType = [&](const pwrt_type &type) {
    return type.element >= 0 && type.element <= int64_t(Element::i64) &&
           type.rank >= 0 && type.rank <= PW_MAX_RANK &&
           type.host < function->arguments && type.name;
  };
  return all_of(
      ArrayRef(function->types, function->arguments + function->results),
      isSoundType);
}

Expected<const pwrt_library *> load(StringRef path) {
  // Without a slash, the name would be looked for on the system's path.
  void *handle = dlopen((path.contains('/') ? path : "./" + path).str().c_str(),
                        RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return makeError("cannot load {0}", dlerror());
  const auto *library =
      static_cast<pwrt_library *>(dlsym(handle, "pw_library"));
  if (!library)
    return makeError("{0} is a library that pw-compile did not write", path);
  if (library->version > PW_LIBRARY_VERSION)
    return makeError("{0} has format {1}, but this pw reads up to {2}; upgrade "
                     "pw",
                     path, library->version, int{PW_LIBRARY_VERSION});
  if (library->version < 1 || library->count < 1 ||
      !all_of(ArrayRef(library->functions, library->count), isSound))
    return makeError("{0} is damaged; compile it again", path);
  return library;
}

Expected<const pwrt_library *> open(StringRef path) {
  // The loader would map a file that is cut short, and fault.
  auto file = object::ObjectFile::createObjectFile(path);
  if (!file)
    return makeError("expected {0} to be a shared library from pw-compile: {1}",
                     path, toString(file.takeError()));
  std::string damaged = formatv("{0} is damaged; compile it again", path);
  StringRef bytes = file->getBinary()->getData();
  if (bytes.consume_back(sealMark)) {
    if (bytes.take_back(hashBytes) != hash(bytes.drop_back(hashBytes)))
      return createStringError(damaged);
    return load(path);
  }
  // Format 1 has no seal, and the loader too trusts what it reads.
  if (Error error = runInChild(ChildTask::LoadLibrary, {bytes, path}, damaged)
                        .takeError())
    return error;
  return load(path);
}

} // namespace

std::string describeOrigin(StringRef kind, ArrayRef<int64_t> wrt,
                           StringRef function) {
  return formatv("{0} {1:$[,]} of {2}", kind,
                 make_range(wrt.begin(), wrt.end()), function);
}

std::string sealLibrary(std::string bytes) {
  bytes += hash(bytes) + sealMark.str();
  return bytes;
}

Error checkLibraryHere(StringRef path) { return load(path).takeError(); }

bool isLibrary(StringRef path) {
  file_magic magic;
  return sys::fs::is_regular_file(path) && !identify_magic(path, magic) &&
         (magic == file_magic::elf_shared_object ||
          magic == file_magic::archive);
}

Expected<std::unique_ptr<Callable>> loadLibrary(StringRef path, StringRef entry,
                                                ArrayRef<int64_t> wrt,
                                                Backend backend) {
  Expected<const pwrt_library *> library = open(path);
  if (!library)
    return library.takeError();
  SmallVector<const pwrt_function *> functions;
  SmallVector<StringRef> names, written;
  for (const pwrt_function *function :
       ArrayRef((*library)->functions, (*library)->count)) {
    if ((function->codes->image != nullptr) != (backend == Backend::Cuda))
      continue;
    functions.push_back(function);
    names.push_back(function->name);
    if (!*function->origin)
      written.push_back(function->name);
  }
  if (functions.empty())
    return makeError("{0} has no GPU code; compile it with --target cuda",
                     path);

  if (!is_contained(names, entry))
    entry.consume_front("@");
  if (entry.empty())
    entry = written.size() == 1 ? written.front() : "main";
  if (!is_contained(names, entry))
    return makeError("{0} has no function @{1}; choose one with --entry: {2}",
                     path, entry, join(names, ", "));
  std::string origin = describeOrigin("grad", wrt, entry);
  for (const pwrt_function *function : functions) {
    if (wrt.empty() ? entry != function->name : origin != function->origin)
      continue;
    const pwrt_code *code = runtime::selectCode(*function);
    if (!code)
      return takeRuntimeError();
    return std::make_unique<LibraryFunction>(*function, *code);
  }
  return makeError("{0} has no {1}; give pw-compile the same --grad", path,
                   origin);
}

} // namespace pw

// The handler through which XLA's compiled programs call pw's.

#include "python/binding/Executable.h"

#include <nanobind/stl/shared_ptr.h>

#include <bit>

namespace pw::python {
namespace {

// The layouts of XLA's foreign function interface, version 0.1 and later, as
// far as they are read here. So the package builds without JAX.
struct Head {
  size_t size;
  void *extension;
};
struct Version : Head {
  int major, minor;
};
struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};
struct Extension {
  static constexpr int metadataKind = 1;
  size_t size;
  int kind;
  Extension *next;
  Metadata *metadata;
};
struct ErrorRequest : Head {
  static constexpr int invalidArgument = 3;
  const char *message;
  int code;
};
struct Api : Head {
  Version version;
  const void *internal;
  void *(*createError)(ErrorRequest *);
};
struct Buffer : Head {
  int element;
  void *data;
  int64_t rank;
  const int64_t *shape;
};
struct Buffers : Head {
  int64_t count;
  const int *kinds;
  Buffer **items;
};
struct Scalar {
  int element;
  const int64_t *value;
};
struct Attributes : Head {
  int64_t count;
  const int *kinds;
  const void *names;
  Scalar **items;
};
struct Frame : Head {
  const Api *api;
  void *context;
  int stage;
  Buffers arguments, results;
  Attributes attributes;
};

/// XLA never says when a program is gone, so these live as long as the process.
struct Registry {
  std::mutex mutex;
  llvm::DenseMap<int64_t, Executable::Pointer> executables;

  static Registry &get() {
    static auto *registry = new Registry;
    return *registry;
  }
};

llvm::SmallVector<View, 8> describe(const Buffers &buffers,
                                    llvm::ArrayRef<TensorType> types) {
  llvm::SmallVector<View, 8> views;
  for (auto [buffer, type] :
       llvm::zip(llvm::ArrayRef(buffers.items, buffers.count), types))
    views.push_back({type.element, llvm::ArrayRef(buffer->shape, buffer->rank),
                     nullptr, std::bit_cast<int64_t>(buffer->data)});
  return views;
}

/// The one attribute is the key, which stands for the elements' types too.
llvm::Error run(const Frame &frame) {
  Executable::Pointer executable;
  if (frame.attributes.count == 1) {
    std::scoped_lock lock(Registry::get().mutex);
    executable =
        Registry::get().executables.lookup(*frame.attributes.items[0]->value);
  }
  if (!executable)
    return makeError("this process has not traced the function of pw's that "
                     "the program calls");
  const Signature &signature = executable->getProgram().getSignature();
  return executable->runInto(describe(frame.arguments, signature.arguments),
                             describe(frame.results, signature.results));
}

void *handle(Frame *frame) {
  if (auto *query = static_cast<Extension *>(frame->extension);
      query && query->kind == Extension::metadataKind) {
    query->metadata->version = {{sizeof(Version), nullptr}, 0, 1};
    query->metadata->traits = 0;
    return nullptr;
  }
  llvm::Error error = run(*frame);
  if (!error)
    return nullptr;
  std::string message = toString(std::move(error));
  ErrorRequest request{{sizeof(ErrorRequest), nullptr},
                       message.c_str(),
                       ErrorRequest::invalidArgument};
  return frame->api->createError(&request);
}

} // namespace

void bindXla(nb::module_ &module) {
  module.attr("xla_handler") = nb::capsule(reinterpret_cast<void *>(handle));
  module.def("offer_to_xla", [](int64_t key, Executable::Pointer executable) {
    std::scoped_lock lock(Registry::get().mutex);
    Registry::get().executables.try_emplace(key, std::move(executable));
  });
}

} // namespace pw::python

// The handler through which XLA's compiled programs call pw's.

#include "python/binding/Executable.h"

#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/Compression.h"

#include <bit>
#include <map>

namespace pw::python {
namespace {

// The layouts of XLA's foreign function interface, version 0.3 and later, as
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
struct Text {
  const char *data;
  size_t size;
};
struct TypeInfo : Head {
  void (*destroy)(void *);
};
struct TypeRequest : Head {
  Text name;
  int64_t *type;
  const TypeInfo *info;
};
constexpr int instantiateStage = 0;
struct StateRequest : Head {
  void *context;
  int stage;
  int64_t *type;
  void *state;
};
struct StreamRequest : Head {
  void *context;
  void *stream;
};
struct OrdinalRequest : Head {
  void *context;
  int32_t ordinal;
};
/// Each function returns an error of XLA's, or null.
struct Api : Head {
  Version version;
  const void *internal;
  void *(*createError)(ErrorRequest *);
  void *getMessage, *destroyError, *registerHandler;
  void *(*getStream)(StreamRequest *);
  void *(*registerType)(TypeRequest *);
  void *getUserData;
  void *(*setState)(StateRequest *);
  void *(*getState)(StateRequest *);
  void *allocate, *free, *schedule, *countThreads, *createFuture, *setAvailable,
      *setError, *getRunId;
  void *(*getOrdinal)(OrdinalRequest *);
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
  const void *value;
};
struct Attributes : Head {
  static constexpr int scalarKind = 3, textKind = 4;
  int64_t count;
  const int *kinds;
  const void *names;
  void **items;

  template <typename T>
  T get(int position) const {
    return *static_cast<const T *>(
        static_cast<Scalar *>(items[position])->value);
  }
};
struct Frame : Head {
  const Api *api;
  void *context;
  int stage;
  Buffers arguments, results;
  Attributes attributes;
};

/// Each call in a compiled program of XLA's owns its executable, and calls of
/// the same program share one.
llvm::Expected<Executable::Pointer>
findExecutable(llvm::StringRef text, bool fastMath, bool findsNan) {
  using Key = std::tuple<llvm::BLAKE3Result<>, bool, bool>;
  static auto *living = new std::map<Key, std::weak_ptr<Executable>>;
  static std::mutex mutex;
  Key key{llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(text)), fastMath,
          findsNan};
  return runInCompiler(
      CompilerLock(),
      [=,
       source = llvm::MemoryBuffer::getMemBufferCopy(
           text, "<traced>")]() mutable -> llvm::Expected<Executable::Pointer> {
        std::unique_lock lock(mutex);
        std::erase_if(*living,
                      [](const auto &entry) { return entry.second.expired(); });
        if (Executable::Pointer found = (*living)[key].lock())
          return found;
        lock.unlock();
        llvm::Expected<Program> program =
            Program::parse(std::move(source), "main");
        if (!program)
          return program.takeError();
        auto made = std::make_shared<Executable>(std::move(*program), fastMath,
                                                 findsNan ? SIZE_MAX : 0);
        lock.lock();
        (*living)[key] = made;
        return made;
      });
}

void *report(const Frame &frame, llvm::Error error) {
  if (!error)
    return nullptr;
  std::string message = toString(std::move(error));
  ErrorRequest request{{sizeof(ErrorRequest), nullptr},
                       message.c_str(),
                       ErrorRequest::invalidArgument};
  return frame.api->createError(&request);
}

/// JAX's plugin for CUDA has a copy of XLA of its own, which numbers types by
/// itself.
struct Platform {
  const char *stateName;
  bool isGpu;
  /// XLA's number for the state of a call, which is an Executable::Pointer.
  int64_t stateType = 0;
  std::once_flag once = {};
};
constinit Platform cpu{"pw.executable", false},
    cuda{"pw.cuda_executable", true};

StateRequest requestState(const Frame &frame, Platform &platform,
                          void *state = nullptr) {
  return {{sizeof(StateRequest), nullptr},
          frame.context,
          instantiateStage,
          &platform.stateType,
          state};
}

/// Runs once for each call in a program, when XLA compiles or loads that. The
/// attributes are `fast_math`, `find_nan`, the `length` of the program's text,
/// and that `text` as zlib compresses it.
void *instantiate(const Frame &frame, Platform &platform) {
  static const TypeInfo info{{sizeof(TypeInfo), nullptr}, [](void *state) {
                               delete static_cast<Executable::Pointer *>(state);
                             }};
  void *failure = nullptr;
  std::call_once(platform.once, [&] {
    std::string name = platform.stateName;
    TypeRequest request{{sizeof(TypeRequest), nullptr},
                        {name.data(), name.size()},
                        &platform.stateType,
                        &info};
    failure = frame.api->registerType(&request);
  });
  if (failure)
    return failure;

  const Attributes &given = frame.attributes;
  if (!llvm::equal(llvm::ArrayRef(given.kinds, given.count),
                   std::array{Attributes::scalarKind, Attributes::scalarKind,
                              Attributes::scalarKind, Attributes::textKind}))
    return report(frame, makeError("this call of pw's was written by another "
                                   "version; trace the function again"));
  auto *packed = static_cast<Text *>(given.items[3]);
  llvm::SmallVector<uint8_t, 0> text;
  if (llvm::Error error = llvm::compression::zlib::decompress(
          llvm::arrayRefFromStringRef({packed->data, packed->size}), text,
          given.get<int64_t>(2)))
    return report(frame, std::move(error));
  llvm::Expected<Executable::Pointer> executable = findExecutable(
      llvm::toStringRef(text), given.get<bool>(0), given.get<bool>(1));
  if (!executable)
    return report(frame, executable.takeError());
  StateRequest request = requestState(
      frame, platform, new Executable::Pointer(std::move(*executable)));
  return frame.api->setState(&request);
}

/// A 64-bit element may come as a pair of 32-bit words, along a further axis.
llvm::SmallVector<View, 8> describe(const Buffers &buffers,
                                    llvm::ArrayRef<TensorType> types) {
  llvm::SmallVector<View, 8> views;
  for (auto [buffer, type] :
       llvm::zip(llvm::ArrayRef(buffers.items, buffers.count), types))
    views.push_back({type.element,
                     llvm::ArrayRef(buffer->shape, buffer->rank)
                         .take_front(type.shape.size()),
                     nullptr, std::bit_cast<int64_t>(buffer->data)});
  return views;
}

/// Python's current exception cannot pass through XLA, so it waits for the
/// interpreter. That runs pending calls only while nothing else is raised, and
/// JAX is about to raise an error of its own. A trace function is told of that
/// error, and can replace it.
void raiseLater() {
  struct Pending {
    nb::python_error error;
    Py_tracefunc tracer;
    nb::object tracerData;
  };
  auto raise = [](void *data) {
    std::unique_ptr<Pending> pending(static_cast<Pending *>(data));
    PyEval_SetTrace(pending->tracer, pending->tracerData.ptr());
    pending->error.restore();
    return -1;
  };
  PyThreadState *thread = PyThreadState_Get();
  Py_AddPendingCall(raise, new Pending{nb::python_error(), thread->c_tracefunc,
                                       nb::borrow(thread->c_traceobj)});
  PyEval_SetTrace([](PyObject *, PyFrameObject *, int,
                     PyObject *) { return Py_MakePendingCalls(); },
                  nullptr);
}

/// XLA may run a call on Python's main thread, where nothing else would answer
/// Ctrl-C.
bool checkSignalsInXla(void *) {
  if (!checkSignals(nullptr))
    return false;
  nb::gil_scoped_acquire acquired;
  raiseLater();
  return true;
}

/// The device and the stream on which XLA has queued the work before the call.
void *findPlace(const Frame &frame, Place &place) {
  StreamRequest stream{
      {sizeof(StreamRequest), nullptr}, frame.context, nullptr};
  OrdinalRequest device{{sizeof(OrdinalRequest), nullptr}, frame.context, 0};
  if (void *failure = frame.api->getStream(&stream))
    return failure;
  if (void *failure = frame.api->getOrdinal(&device))
    return failure;
  place.stream = stream.stream;
  return report(
      frame,
      openDevice(getSettings().gpu, device.ordinal).moveInto(place.device));
}

void *execute(const Frame &frame, Platform &platform) {
  Place place;
  if (void *failure = platform.isGpu ? findPlace(frame, place) : nullptr)
    return failure;
  StateRequest request = requestState(frame, platform);
  if (void *failure = frame.api->getState(&request))
    return failure;
  Executable &executable = **static_cast<Executable::Pointer *>(request.state);
  const Signature &signature = executable.getProgram().getSignature();
  runtime::InterruptScope scope(checkSignalsInXla);
  return report(frame, executable.runInto(
                           describe(frame.arguments, signature.arguments),
                           describe(frame.results, signature.results), place));
}

template <Platform &platform>
void *handle(Frame *frame) {
  if (auto *query = static_cast<Extension *>(frame->extension);
      query && query->kind == Extension::metadataKind) {
    query->metadata->version = {{sizeof(Version), nullptr}, 0, 3};
    // So XLA leaves the call out of its graphs, where it could not wait for an
    // index or a condition.
    query->metadata->traits = 0;
    return nullptr;
  }
  return frame->stage == instantiateStage ? instantiate(*frame, platform)
                                          : execute(*frame, platform);
}

} // namespace

void bindXla(nb::module_ &module) {
  module.attr("xla_handler") =
      nb::capsule(reinterpret_cast<void *>(handle<cpu>));
  module.attr("xla_cuda_handler") =
      nb::capsule(reinterpret_cast<void *>(handle<cuda>));
}

} // namespace pw::python

#include "pw/pw.h"

#include "lib/Driver/DLPack.h"
#include "lib/Driver/Jit.h"
#include "lib/Driver/Library.h"
#include "lib/Runtime/Interrupt.h"
#include "lib/Runtime/Threads.h"

#include <map>

using namespace llvm;
using namespace pw;

struct pw_function {
  pw_function(pw_module &module, Program program, const CpuTarget &target,
              JitOptions options)
      : module(module), program(std::move(program)),
        jit(this->program, target, options) {}

  pw_module &module;
  Program program;
  Jit jit;
  /// By their origin.
  std::map<std::string, std::unique_ptr<pw_function>> derivatives;
};

struct pw_module {
  Program source;
  CpuTarget target;
  JitOptions options;
  std::map<std::string, std::unique_ptr<pw_function>> functions = {};
};

namespace {

thread_local std::string lastError;
std::atomic<int64_t> chosenThreads = 0;

static_assert(PW_FAILED == static_cast<int>(Status::Failed) &&
              PW_BAD_INDEX == static_cast<int>(Status::BadIndex) &&
              PW_INTERRUPTED == static_cast<int>(Status::Interrupted));

int report(Error error) {
  if (!error)
    return 0;
  auto [status, text] = takeStatus(std::move(error));
  lastError = std::move(text);
  return static_cast<int>(status);
}

constinit thread_local struct {
  int (*run)(void *);
  void *data;
} interruptCheck{};

std::optional<runtime::InterruptScope> allowInterruption() {
  if (!interruptCheck.run)
    return std::nullopt;
  return std::optional<runtime::InterruptScope>(std::in_place, [](void *) {
    return interruptCheck.run && interruptCheck.run(interruptCheck.data) != 0;
  });
}

std::nullptr_t refuse(Error error) {
  report(std::move(error));
  return nullptr;
}

Error isNull(StringRef what) { return makeError("{0} is null", what); }

int64_t getThreads() {
  int64_t chosen = chosenThreads.load(std::memory_order_relaxed);
  return chosen ? chosen : runtime::getDefaultThreads();
}

/// Makes a function once. The module's lock must be held.
pw_function *
remember(pw_module &module,
         std::map<std::string, std::unique_ptr<pw_function>> &known,
         const std::string &key, function_ref<Expected<Program>()> make) {
  if (auto found = known.find(key); found != known.end())
    return found->second.get();
  Expected<Program> program = make();
  if (!program)
    return refuse(program.takeError());
  return (known[key] = std::make_unique<pw_function>(
              module, std::move(*program), module.target, module.options))
      .get();
}

pw_function *derive(pw_function *function, const int64_t *wrt, size_t count,
                    StringRef kind,
                    Expected<Program> (Program::*make)(ArrayRef<int64_t>)
                        const) {
  if (!function || (count && !wrt))
    return refuse(isNull(function ? "wrt" : "the function"));
  CompilerLock::Guard guard(function->program.getLock());
  return remember(function->module, function->derivatives,
                  describeOrigin(kind, {wrt, count}, ""),
                  [&] { return (function->program.*make)({wrt, count}); });
}

void describe(Element element, ArrayRef<int64_t> shape, pw_type &type) {
  type = {toDLPack(element), static_cast<int32_t>(shape.size()), {}};
  copy(shape, type.shape);
}

Error getType(const pw_function *function,
              std::vector<TensorType> Signature::*list, size_t position,
              pw_type *type) {
  if (!function || !type)
    return isNull(function ? "the type" : "the function");
  const std::vector<TensorType> &types = function->jit.getSignature().*list;
  if (position >= types.size())
    return makeError("position {0} is not below {1}", position, types.size());
  describe(types[position].element, types[position].shape, *type);
  return Error::success();
}

/// The tensors of one call.
struct Operands {
  Error read(const DLTensor *tensors, size_t count, const char *role,
             SmallVectorImpl<View> &views, bool needsData) {
    if (count && !tensors)
      return makeError("the array of {0}s is null", role);
    for (const DLTensor &tensor : ArrayRef(tensors, count))
      if (Error error = add(tensor, views.emplace_back(), needsData))
        return makeError("{0} {1} {2}", role, views.size() - 1,
                         toString(std::move(error)));
    return Error::success();
  }

  Error add(const DLTensor &tensor, View &view, bool needsData) {
    if (Error error = fromDLPack(tensor).moveInto(view))
      return error;
    if (needsData && !tensor.data && !is_contained(view.shape, 0))
      return makeError("has null data");
    return device.add(tensor.device);
  }

  Expected<Place> getPlace(void *stream) const {
    Place place{getThreads(), nullptr, stream};
    if (device.get() >= 0)
      if (Error error =
              openDevice(Backend::Cuda, device.get()).moveInto(place.device))
        return error;
    return place;
  }

  SmallVector<View, 8> inputs, results;
  CommonDevice device;
};

Error infer(pw_function &function, const DLTensor *arguments, size_t count,
            MutableArrayRef<pw_type> results) {
  const Signature &signature = function.jit.getSignature();
  if (results.size() != signature.results.size())
    return makeError("@{0} has {1} results, but there is room for {2}",
                     signature.name, signature.results.size(), results.size());
  Operands operands;
  if (Error error =
          operands.read(arguments, count, "input", operands.inputs, false))
    return error;
  Expected<Place> place = operands.getPlace(nullptr);
  if (!place)
    return place.takeError();
  auto scope = allowInterruption();
  Call call(function.jit, *place);
  if (Error error = call.prepare(operands.inputs))
    return error;
  for (auto [number, type] : enumerate(results))
    describe(signature.results[number].element, call.getResultShape(number),
             type);
  return Error::success();
}

Error run(pw_function &function, const Operands &operands, void *stream) {
  Expected<Place> place = operands.getPlace(stream);
  if (!place)
    return place.takeError();
  auto scope = allowInterruption();
  Call call(function.jit, *place);
  if (Error error = call.prepare(operands.inputs))
    return error;
  return call.run(operands.results);
}

} // namespace

const char *pw_version(void) { return getBuildId(); }

const char *pw_error(void) { return lastError.c_str(); }

void pw_set_threads(int threads) {
  chosenThreads = std::clamp<int64_t>(threads, 0, runtime::maxThreads);
}

void pw_set_interrupt_check(int (*check)(void *), void *data) {
  interruptCheck = {check, data};
}

pw_module *pw_compile(const char *source, size_t length, const char *name,
                      unsigned flags) {
  if (!source)
    return refuse(isNull("the source"));
  if (flags & ~unsigned{PW_FAST_MATH | PW_NO_CACHE})
    return refuse(makeError("the flags {0:x} are not all known", flags));
  auto text = copySource({source, length}, name ? name : "<source>");
  if (!text)
    return refuse(text.takeError());
  DeferredForks whileInMlir;
  Expected<Program> program = Program::parseModule(std::move(*text));
  if (!program)
    return refuse(program.takeError());
  Expected<CpuTarget> target = CpuTarget::create("native");
  if (!target)
    return refuse(target.takeError());
  return new pw_module{std::move(*program),
                       std::move(*target),
                       {.fastMath = (flags & PW_FAST_MATH) != 0,
                        .usesCache = !(flags & PW_NO_CACHE)}};
}

void pw_release(pw_module *module) {
  if (module)
    module->source.getLock().destroy(std::shared_ptr<pw_module>(module));
}

pw_function *pw_lookup(pw_module *module, const char *name) {
  if (!module)
    return refuse(isNull("the module"));
  std::string entry = name ? name : "";
  CompilerLock::Guard guard(module->source.getLock());
  return remember(*module, module->functions, entry,
                  [&] { return module->source.select(entry); });
}

pw_function *pw_grad(pw_function *function, const int64_t *wrt, size_t count) {
  return derive(function, wrt, count, "grad", &Program::withGradients);
}

pw_function *pw_vjp(pw_function *function, const int64_t *wrt, size_t count) {
  return derive(function, wrt, count, "vjp", &Program::withVjp);
}

size_t pw_argument_count(const pw_function *function) {
  return function ? function->jit.getSignature().arguments.size() : 0;
}

size_t pw_result_count(const pw_function *function) {
  return function ? function->jit.getSignature().results.size() : 0;
}

int pw_argument_type(const pw_function *function, size_t position,
                     pw_type *type) {
  return report(getType(function, &Signature::arguments, position, type));
}

int pw_result_type(const pw_function *function, size_t position,
                   pw_type *type) {
  return report(getType(function, &Signature::results, position, type));
}

int pw_infer(pw_function *function, const DLTensor *arguments,
             size_t argument_count, pw_type *results, size_t result_count) {
  if (!function || (result_count && !results))
    return report(isNull(function ? "the array of results" : "the function"));
  return report(
      infer(*function, arguments, argument_count, {results, result_count}));
}

int pw_call(pw_function *function, const DLTensor *arguments,
            size_t argument_count, const DLTensor *results,
            size_t result_count) {
  return pw_call_on_stream(function, arguments, argument_count, results,
                           result_count, nullptr);
}

int pw_call_on_stream(pw_function *function, const DLTensor *arguments,
                      size_t argument_count, const DLTensor *results,
                      size_t result_count, void *stream) {
  if (!function)
    return report(isNull("the function"));
  Operands operands;
  if (report(operands.read(arguments, argument_count, "input", operands.inputs,
                           true)) ||
      report(operands.read(results, result_count, "result", operands.results,
                           true)))
    return PW_FAILED;
  return report(run(*function, operands, stream));
}

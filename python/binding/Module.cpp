// pw._core. pw/_core.pyi documents it.

#include "python/binding/Dispatcher.h"
#include "python/binding/Executable.h"
#include "python/binding/Guards.h"
#include "python/binding/Steps.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

namespace pw::python {
namespace {

using Positions = const std::vector<int64_t> &;

nb::list listTypes(llvm::ArrayRef<TensorType> types) {
  nb::list listed;
  for (const TensorType &type : types)
    listed.append(nb::make_tuple(
        std::string(getName(type.element)),
        std::vector<int64_t>(type.shape.begin(), type.shape.end())));
  return listed;
}

Operands &readAll(Operands &operands, const nb::args &arguments) {
  if (!operands.read(arguments))
    throw nb::type_error("pw cannot read an array through DLPack");
  return operands;
}

void bindExecutable(nb::module_ &module) {
  nb::class_<Executable>(module, "Executable")
      .def_static(
          "parse",
          [](const std::string &text, bool fastMath, bool findsNan) {
            return Executable::parse(text, fastMath, findsNan);
          },
          nb::arg(), nb::arg(), nb::arg() = false)
      .def("__call__",
           [](Executable &self, const nb::args &arguments) -> nb::object {
             Operands operands;
             if (!operands.read(arguments))
               return nb::none();
             return self.run(operands);
           })
      .def("run",
           [](Executable &self, const nb::args &arguments) -> nb::object {
             Operands operands(false);
             if (!operands.read(arguments))
               return nb::none();
             return self.run(operands);
           })
      .def("queue",
           [](Executable &self, const nb::args &arguments) -> nb::object {
             Operands operands;
             if (!operands.read(arguments))
               return nb::none();
             return self.run(operands, true);
           })
      .def("signature",
           [](Executable &self) {
             const Signature &signature = self.getProgram().getSignature();
             return std::pair(listTypes(signature.arguments),
                              listTypes(signature.results));
           })
      .def("print",
           [](Executable &self, const std::string &prefix) {
             return self.print(prefix);
           })
      .def("with_vjp",
           [](Executable &self, Positions wrt) { return self.withVjp(wrt); })
      .def("with_results",
           [](Executable &self, Positions kept) {
             return self.withResults(kept);
           })
      .def("split",
           [](Executable &self, Positions wrt) { return self.split(wrt); })
      .def("result_sources",
           [](Executable &self) {
             return self.getProgram().findResultSources();
           })
      .def("show",
           [](Executable &self, const std::string &what,
              const nb::args &arguments) {
             Operands operands(false);
             return self.show(what, readAll(operands, arguments));
           })
      .def("profile",
           [](Executable &self, int64_t repeat, const std::string &tracePath,
              const nb::args &arguments) {
             Operands operands(false);
             return self.profile(readAll(operands, arguments), repeat,
                                 tracePath);
           })
      .def("bind",
           [](Executable &self, std::vector<std::vector<int64_t>> shapes,
              std::vector<std::string> arguments,
              std::vector<std::string> results, const nb::args &constants) {
             Operands operands(false);
             return self.bind({std::move(shapes),
                               {},
                               std::move(arguments),
                               std::move(results)},
                              readAll(operands, constants));
           })
      .def("export", &Executable::exportTo)
      .def("list_ops",
           [](Executable &self) { return listOps(self.getProgram()); });
}

void bindFramework(nb::module_ &module) {
  using namespace nb::literals;
  nb::class_<Framework>(module, "Framework")
      .def(
          "__init__",
          [](Framework *self, nb::object convert, nb::object fromCapsule,
             nb::object declines, nb::object isWatched, nb::object getThreads,
             nb::object findAllocator, nb::tuple types,
             const std::optional<nb::capsule> &exchange,
             std::pair<uintptr_t, uintptr_t> team) {
            const auto *table = static_cast<ExchangeApi *>(
                exchange ? exchange->data() : nullptr);
            if (table && (table->major != 1 || !table->describe))
              throw Failure("this framework's version of DLPack is not known");
            new (self) Framework{std::move(convert),
                                 std::move(fromCapsule),
                                 std::move(declines),
                                 std::move(isWatched),
                                 std::move(getThreads),
                                 std::move(findAllocator),
                                 std::move(types),
                                 table,
                                 std::bit_cast<runtime::Team>(
                                     std::array{team.first, team.second})};
          },
          "convert"_a = nb::none(), "from_capsule"_a = nb::none(),
          "declines"_a = nb::none(), "is_watched"_a = nb::none(),
          "get_threads"_a = nb::none(), "find_allocator"_a = nb::none(),
          "types"_a = nb::tuple(), "exchange"_a = nb::none(),
          "team"_a = std::pair<uintptr_t, uintptr_t>());
  module.def("set_framework_finder", setFrameworkFinder);
  module.def("describe", [](const nb::args &arguments) -> nb::object {
    Operands operands;
    if (!operands.read(arguments))
      return nb::none();
    const View &view = operands.getViews().front();
    return nb::make_tuple(std::string(getName(view.element)), view.shape.vec());
  });
}

/// Another of Python's threads could call `torch.cuda.synchronize`. Only the
/// size of their table is read, and so the GIL is not needed. A call on one
/// of XLA's threads runs beside that one.
void watchThreads() {
  static PyObject *threads =
      nb::cast<nb::dict>(nb::module_::import_("threading").attr("_active"))
          .release()
          .ptr();
  runtime::cuda::Platform::getSystem().reuse.isAlone = [] {
    return PyDict_GET_SIZE(threads) == 1 && PyGILState_GetThisThreadState();
  };
}

/// Lets tests take the GPU's path on a machine that has none.
void bindSimulator(nb::module_ &module) {
  module.def("copy_with_simulator", [](const nb::args &arguments) {
    getSettings().gpu = Backend::CudaSim;
    Place place{1, check(openDevice(Backend::CudaSim))};
    Operands operands;
    if (!operands.read(arguments) || !operands.getViews()[0].isContiguous())
      throw nb::type_error("expected a contiguous array");
    const View &view = operands.getViews().front();
    Tensor borrowed = borrow(view);
    return operands.getDevice() < 0
               ? toCapsule(check(upload(borrowed, place)).front(), 0)
               : toNumPy(check(download(borrowed, place)).front());
  });
}

} // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind declares it.
NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);
  const nb::exception<Failure> error(module, "Error", PyExc_ValueError);
  const nb::exception<BadIndex> badIndex(
      module, "BadIndex", nb::make_tuple(error, nb::handle(PyExc_IndexError)));
  const nb::exception<NotFinite> notFinite(
      module, "NotFinite",
      nb::make_tuple(error, nb::handle(PyExc_FloatingPointError)));
  module.attr("version") = getBuildId();
  runtime::setOpenMpFinder(findOpenMp);
  module.attr("max_threads") = runtime::maxThreads;
  module.def("set_threads", [](int64_t count) {
    if (count < 0 || count > runtime::maxThreads)
      throw Failure(llvm::formatv("threads must be from 0 to {0}, but is {1}",
                                  runtime::maxThreads, count));
    getSettings().threads = count;
  });
  watchThreads();
  bindExecutable(module);
  bindFramework(module);
  bindSimulator(module);
  module.def("set_package_folders", [](const char *folders) {
    // Never freed: another thread may be reading the old text.
    runtime::cuda::setPackageFolders(strdup(folders));
  });
  bindXla(module);
  bindGuards(module);
  bindSteps(module);
  bindDispatcher(module);
}

} // namespace pw::python

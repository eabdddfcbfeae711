#include "python/binding/Dispatcher.h"

#include "python/binding/Executable.h"
#include "python/binding/Guards.h"
#include "python/binding/Steps.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <map>

namespace pw::python {
namespace {

/// What the caller gets in one place: a result as it is, as a Python number or
/// as NumPy's scalar, or an argument.
enum class Delivery : uint8_t { Array, Number, Scalar, Argument };
using Picks = std::vector<std::pair<int, size_t>>;

/// Each of its functions takes a tuple, and may be steps for `runSteps`.
struct Entry {
  /// None, or a function of the arguments that says whether the entry serves.
  nb::object admits;
  /// Without one, `rebuild` takes the arguments and makes the whole call.
  Executable::Pointer executable;
  /// A Delivery and a position for each place, unless all results are arrays.
  std::shared_ptr<Picks> picks;
  nb::object rebuild;
  Guards guards;
  /// The operands that follow the call's own.
  nb::tuple captured;
};

class Dispatcher {
public:
  /// The slot `tp_call`. What it does not remember, `__call__` does.
  static PyObject *call(PyObject *self, PyObject *arguments,
                        PyObject *keywords) {
    try {
      nb::object result;
      if ((!keywords || !PyDict_GET_SIZE(keywords)) && nb::inst_ready(self))
        result = nb::inst_ptr<Dispatcher>(self)->callKnown(
            nb::borrow<nb::tuple>(arguments));
      return result.is_valid()
                 ? result.release().ptr()
                 : PyObject_Call(nb::getattr(self, "__call__").ptr(), arguments,
                                 keywords);
    } catch (...) {
      // Only a bound function turns nanobind's exceptions into Python's.
      nb::object rethrow = nb::cpp_function([error = std::current_exception()] {
        std::rethrow_exception(error);
      });
      return PyObject_CallNoArgs(rethrow.ptr());
    }
  }

  /// The slots for the garbage collector. Guards lead to the user's objects,
  /// which may hold the compiled function in turn.
  static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self))
      return 0;
    for (const auto &[key, entry] : nb::inst_ptr<Dispatcher>(self)->entries) {
      Py_VISIT(entry->admits.ptr());
      Py_VISIT(entry->rebuild.ptr());
      Py_VISIT(entry->guards.getTuple().ptr());
      Py_VISIT(entry->captured.ptr());
    }
    return 0;
  }
  static int clear(PyObject *self) {
    if (nb::inst_ready(self))
      nb::inst_ptr<Dispatcher>(self)->forget();
    return 0;
  }

  void remember(const nb::args &arguments, Entry entry) {
    if (entries.size() >= maxEntries)
      forget();
    entry.guards.findPositions();
    auto own = std::make_shared<const Entry>(std::move(entry));
    if (Operands operands; operands.read(arguments))
      std::swap(entries[getKey(arguments, operands)], own);
  }

  /// Dropping an entry may run Python, which must find the map whole.
  void forget() { std::exchange(entries, {}); }

private:
  static constexpr size_t maxEntries = 256;
  using Key = llvm::SmallVector<int64_t, 32>;

  nb::object callKnown(const nb::tuple &arguments) {
    Operands operands;
    if (entries.empty() || !operands.read(arguments))
      return {};
    auto found = entries.find(getKey(arguments, operands));
    if (found == entries.end())
      return {};
    // Another thread may clear the entries meanwhile.
    std::shared_ptr<const Entry> held = found->second;
    const Entry &entry = *held;
    if (!entry.guards.check())
      return {};
    if (!entry.admits.is_none() && !isAdmitted(entry, arguments))
      return {};
    if (!entry.executable)
      return rebuild(entry, arguments);
    if (operands.hasRoomFor(entry.captured.size()))
      return operands.append(entry.captured) ? run(entry, operands)
                                             : nb::object();
    auto all = nb::borrow<nb::tuple>(arguments + entry.captured);
    Operands widened;
    return widened.read(all) ? run(entry, widened) : nb::object();
  }

  /// Null if the function has raised an exception.
  static nb::object apply(nb::handle function, nb::handle values) {
    return PyTuple_CheckExact(function.ptr())
               ? runSteps(function, values)
               : nb::steal(PyObject_CallOneArg(function.ptr(), values.ptr()));
  }

  /// After an error, a new trace raises it at the user's line.
  static bool isAdmitted(const Entry &entry, const nb::tuple &arguments) {
    if (nb::object verdict = apply(entry.admits, arguments); verdict.is_valid())
      return verdict.is(Py_True);
    if (!PyErr_ExceptionMatches(PyExc_Exception))
      throw nb::python_error();
    PyErr_Clear();
    return false;
  }

  static nb::object rebuild(const Entry &entry, const nb::tuple &values) {
    nb::object result = apply(entry.rebuild, values);
    if (!result.is_valid())
      throw nb::python_error();
    return result;
  }

  static nb::object deliver(Delivery delivery, size_t position,
                            const nb::tuple &results,
                            const Operands &operands) {
    if (delivery == Delivery::Argument)
      return nb::borrow(operands.getObject(position));
    nb::object result = results[position];
    if (delivery == Delivery::Number)
      return result.attr("item")();
    if (delivery == Delivery::Scalar && !operands.getFramework())
      return toScalar(result);
    return result;
  }

  static nb::object run(const Entry &entry, Operands &operands) {
    nb::tuple results = entry.executable->run(operands);
    if (entry.picks && entry.rebuild.is_none()) {
      auto [delivery, position] = entry.picks->front();
      return deliver(static_cast<Delivery>(delivery), position, results,
                     operands);
    }
    if (entry.picks) {
      auto picked = nb::steal<nb::tuple>(PyTuple_New(std::ssize(*entry.picks)));
      for (auto [place, pick] : llvm::enumerate(*entry.picks))
        PyTuple_SET_ITEM(picked.ptr(), place,
                         deliver(static_cast<Delivery>(pick.first), pick.second,
                                 results, operands)
                             .release()
                             .ptr());
      results = picked;
    }
    return entry.rebuild.is_none() ? results[0] : rebuild(entry, results);
  }

  static Key getKey(const nb::tuple &arguments, const Operands &operands) {
    Key key;
    operands.appendKey(key);
    // A trace depends on each argument's class, on a bool's value, and on
    // whether an int fits 32 bits.
    for (auto [argument, view] : llvm::zip(arguments, operands.getViews())) {
      bool isApart =
          argument.is(Py_True) ||
          (PyLong_CheckExact(argument.ptr()) &&
           !llvm::isInt<32>(*std::bit_cast<int64_t *>(view.address)));
      key.push_back(std::bit_cast<int64_t>(argument.type().ptr()) + isApart);
    }
    return key;
  }

  std::map<Key, std::shared_ptr<const Entry>> entries;
};

} // namespace

void bindDispatcher(nb::module_ &module) {
  static const std::array<PyType_Slot, 3> slots{
      {{Py_tp_traverse, reinterpret_cast<void *>(Dispatcher::traverse)},
       {Py_tp_clear, reinterpret_cast<void *>(Dispatcher::clear)},
       {0, nullptr}}};
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(slots.data()))
      .def(nb::init<>())
      .def_static("_dispatch_calls_of",
                  [](const nb::type_object &type) {
                    auto *own = reinterpret_cast<PyTypeObject *>(type.ptr());
                    own->tp_call = Dispatcher::call;
                    PyType_Modified(own);
                  })
      .def(
          "_remember",
          [](Dispatcher &self, nb::object admits,
             Executable::Pointer executable, std::optional<Picks> picks,
             nb::object rebuild, nb::tuple captured, nb::tuple guards,
             const nb::args &arguments) {
            self.remember(
                arguments,
                {std::move(admits), std::move(executable),
                 picks ? std::make_shared<Picks>(std::move(*picks)) : nullptr,
                 std::move(rebuild), Guards(std::move(guards)),
                 std::move(captured)});
          },
          nb::arg().none(), nb::arg().none(), nb::arg().none(),
          nb::arg().none(), nb::arg(), nb::arg(), nb::arg())
      .def("_forget", &Dispatcher::forget);
}

} // namespace pw::python

#include "python/binding/Guards.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <bit>
#include <cstring>

namespace nb = nanobind;

namespace pw::python {
namespace {

bool areSame(llvm::ArrayRef<PyObject *> a, llvm::ArrayRef<PyObject *> b) {
  return std::ranges::equal(a, b, isSame);
}

/// A lookup that raises an exception has found nothing.
PyObject *orMissing(PyObject *found) {
  if (!found && PyErr_Occurred()) {
    if (!PyErr_ExceptionMatches(PyExc_Exception))
      throw nb::python_error();
    PyErr_Clear();
  }
  return found;
}

PyObject *getItem(PyObject *holder, PyObject *key) {
  if (PyDict_Check(holder))
    return orMissing(PyDict_GetItemWithError(holder, key));
  Py_ssize_t index = PyLong_AsSsize_t(key);
  return orMissing(PyList_GetItem(
      holder, index < 0 ? index + PyList_GET_SIZE(holder) : index));
}

bool checkListing(PyObject *holder, PyObject *lister, PyObject *expected) {
  llvm::ArrayRef<PyObject *> rest = getItems(expected);
  if (lister != Py_None) {
    nb::object found =
        nb::steal(orMissing(PyObject_CallOneArg(lister, holder)));
    return isSame(found.ptr(), expected);
  }
  if (PyList_Check(holder))
    return areSame(getItems(holder), rest);
  if (2 * PyDict_GET_SIZE(holder) != std::ssize(rest))
    return false;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(holder, &position, &key, &value);)
    if (!isSame(key, rest.consume_front()) ||
        !isSame(value, rest.consume_front()))
      return false;
  return true;
}

bool checkArray(PyObject *holder, PyObject *layout, PyObject *elements) {
  auto asArray = [](PyObject *object) {
    return reinterpret_cast<PyArrayObject *>(object);
  };
  PyArrayObject *array = asArray(holder), *view = asArray(layout);
  int rank = PyArray_NDIM(array);
  if (PyArray_DATA(array) != PyArray_DATA(view) ||
      PyArray_DESCR(array) != PyArray_DESCR(view) ||
      rank != PyArray_NDIM(view) ||
      !std::equal(PyArray_DIMS(array), PyArray_DIMS(array) + rank,
                  PyArray_DIMS(view)) ||
      !std::equal(PyArray_STRIDES(array), PyArray_STRIDES(array) + rank,
                  PyArray_STRIDES(view)))
    return false;
  if (elements == Py_None)
    return true;
  nb::object dense = PyArray_ISONESEGMENT(view)
                         ? nb::borrow(layout)
                         : nb::steal(PyArray_NewCopy(view, NPY_KEEPORDER));
  if (!dense.is_valid())
    throw nb::python_error();
  return !std::memcmp(PyArray_DATA(asArray(dense.ptr())),
                      PyArray_DATA(asArray(elements)),
                      PyArray_NBYTES(asArray(elements)));
}

Py_ssize_t findPosition(PyObject *dict, PyObject *wanted) {
  constexpr Py_ssize_t maxSearched = 4096;
  PyObject *key = nullptr;
  for (Py_ssize_t next = 0;
       next < maxSearched && PyDict_Next(dict, &next, &key, nullptr);)
    if (key == wanted)
      return next - 1;
  return -1;
}

/// Most guards are on globals, whose entries stay where they are. To look there
/// takes half as long as a lookup.
bool isWhereItWas(const Guards::Guard &guard) {
  PyObject *key = nullptr, *value = nullptr;
  Py_ssize_t position = guard.position;
  return position >= 0 && PyDict_Next(guard.holder, &position, &key, &value) &&
         key == guard.key && value == guard.expected;
}

bool checkGuard(const Guards::Guard &guard) {
  using Kind = Guards::Kind;
  PyObject *holder = guard.holder, *key = guard.key, *expected = guard.expected;
  switch (guard.kind) {
  case Kind::Item:
    return isWhereItWas(guard) || isSame(getItem(holder, key), expected);
  case Kind::Cell:
    return isSame(PyCell_GET(holder), expected);
  case Kind::Attribute: {
    nb::object found = nb::steal(
        orMissing(PyType_Check(holder) ? PyObject_GetAttr(holder, key)
                                       : PyObject_GenericGetAttr(holder, key)));
    return isSame(found.ptr(), expected);
  }
  case Kind::Code: {
    PyObject *defaults = PyFunction_GET_DEFAULTS(holder);
    return PyFunction_GET_CODE(holder) == key &&
           isSame(defaults ? defaults : Py_None, expected);
  }
  case Kind::Listing:
    return checkListing(holder, key, expected);
  case Kind::Array:
    return checkArray(holder, key, expected);
  }
  llvm_unreachable("unknown kind of guard");
}

} // namespace

bool isEqualValue(PyObject *a, PyObject *b) {
  if (!a || !b || Py_TYPE(a) != Py_TYPE(b))
    return false;
  if (PyFloat_CheckExact(a))
    return std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(a)) ==
           std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(b));
  if (PyMethod_Check(a))
    return PyMethod_GET_FUNCTION(a) == PyMethod_GET_FUNCTION(b) &&
           PyMethod_GET_SELF(a) == PyMethod_GET_SELF(b);
  if (PyTuple_CheckExact(a))
    return areSame(getItems(a), getItems(b));
  return (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) ||
          PyBytes_CheckExact(a) || PyCFunction_Check(a)) &&
         PyObject_RichCompareBool(a, b, Py_EQ) == 1;
}

Guards::Guards(nb::tuple given) : tuple(std::move(given)) {
  for (PyObject *guard : getItems(tuple.ptr())) {
    llvm::ArrayRef<PyObject *> fields = getItems(guard);
    guards.push_back({static_cast<Kind>(PyLong_AsLong(fields[0])), fields[1],
                      fields[2], fields.size() > 3 ? fields[3] : nullptr, -1});
  }
}

void Guards::findPositions() {
  constexpr size_t maxGuards = 256;
  for (Guard &guard : llvm::MutableArrayRef(guards).take_front(maxGuards))
    if (guard.kind == Kind::Item && PyDict_Check(guard.holder))
      guard.position = findPosition(guard.holder, guard.key);
}

bool Guards::check() const { return llvm::all_of(guards, checkGuard); }

void bindGuards(nb::module_ &module) {
  if (PyArray_ImportNumPyAPI() < 0)
    throw nb::python_error();
  module.def("check_guards", [](nb::tuple guards) {
    return Guards(std::move(guards)).check();
  });
}

} // namespace pw::python

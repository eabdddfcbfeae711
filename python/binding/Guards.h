// Checks that what a traced function has read from outside is as it was.

#ifndef PW_PYTHON_BINDING_GUARDS_H
#define PW_PYTHON_BINDING_GUARDS_H

#include "llvm/ADT/ArrayRef.h"

#include <nanobind/nanobind.h>

#include <vector>

namespace pw::python {

/// Of a tuple or a list.
inline llvm::ArrayRef<PyObject *> getItems(PyObject *sequence) {
  return {PySequence_Fast_ITEMS(sequence),
          static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

/// Whether two objects are immutable values that no code could tell apart.
bool isEqualValue(PyObject *a, PyObject *b);

inline bool isSame(PyObject *a, PyObject *b) {
  return a == b || isEqualValue(a, b);
}

/// A tuple of guards, which pw/_core.pyi describes, unpacked for many checks.
class Guards {
public:
  explicit Guards(nanobind::tuple given);

  /// Speeds up later checks.
  void findPositions();
  /// Whether all hold.
  bool check() const;
  nanobind::handle getTuple() const { return tuple; }

  /// As in pw/_tracing/outside/guards.py.
  enum class Kind : uint8_t { Item, Cell, Attribute, Code, Listing, Array };
  /// It borrows from the tuple.
  struct Guard {
    Kind kind;
    PyObject *holder, *key, *expected;
    /// Where a dict had the key at first, or -1.
    Py_ssize_t position;
  };

private:
  nanobind::tuple tuple;
  std::vector<Guard> guards;
};

void bindGuards(nanobind::module_ &module);

} // namespace pw::python

#endif // PW_PYTHON_BINDING_GUARDS_H

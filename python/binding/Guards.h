// Checks that what a traced function has read from outside is as it was.

#ifndef PW_PYTHON_BINDING_GUARDS_H
#define PW_PYTHON_BINDING_GUARDS_H

#include <nanobind/nanobind.h>

namespace pw::python {

/// Whether each guard in the tuple holds. pw/_core.pyi describes them.
bool checkGuards(const nanobind::tuple &guards);

void bindGuards(nanobind::module_ &module);

} // namespace pw::python

#endif // PW_PYTHON_BINDING_GUARDS_H

// Finds the program for a call without running any Python.

#ifndef PW_PYTHON_BINDING_DISPATCHER_H
#define PW_PYTHON_BINDING_DISPATCHER_H

#include <nanobind/nanobind.h>

namespace pw::python {

void bindDispatcher(nanobind::module_ &module);

} // namespace pw::python

#endif // PW_PYTHON_BINDING_DISPATCHER_H

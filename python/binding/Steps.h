// Runs a short list of Python calls, with no Python frame around them.

#ifndef PW_PYTHON_BINDING_STEPS_H
#define PW_PYTHON_BINDING_STEPS_H

#include <nanobind/nanobind.h>

namespace pw::python {

/// pw/_core.pyi describes the steps. Gives the last value, or None if a test
/// fails. If a call raises an exception, gives null and leaves that set.
nanobind::object runSteps(nanobind::handle steps, nanobind::handle inputs);

void bindSteps(nanobind::module_ &module);

} // namespace pw::python

#endif // PW_PYTHON_BINDING_STEPS_H

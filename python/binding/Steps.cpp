#include "python/binding/Steps.h"

#include "python/binding/Guards.h"

#include "llvm/ADT/SmallVector.h"

namespace nb = nanobind;

namespace pw::python {

nb::object runSteps(nb::handle steps, nb::handle inputs) {
  llvm::ArrayRef<PyObject *> given = getItems(inputs.ptr());
  llvm::SmallVector<PyObject *, 32> values;
  llvm::SmallVector<nb::object, 16> owned;
  llvm::SmallVector<PyObject *, 8> operands;
  for (PyObject *step : getItems(steps.ptr())) {
    llvm::ArrayRef<PyObject *> fields = getItems(step);
    PyObject *function = fields.consume_front();
    if (function == Py_Ellipsis) {
      values.append(fields.begin(), fields.end());
      continue;
    }
    operands.clear();
    for (PyObject *field : fields) {
      Py_ssize_t position = PyLong_AsSsize_t(field);
      operands.push_back(position < 0 ? given[~position] : values[position]);
    }
    if (function != Py_None) {
      PyObject *result = PyObject_Vectorcall(function, operands.data(),
                                             operands.size(), nullptr);
      if (!result)
        return {};
      values.push_back(owned.emplace_back(nb::steal(result)).ptr());
    } else if (!isSame(operands[0], operands[1])) {
      return nb::none();
    }
  }
  return nb::borrow(values.back());
}

void bindSteps(nb::module_ &module) {
  module.def("run_steps", [](const nb::tuple &steps, const nb::tuple &inputs) {
    nb::object result = runSteps(steps, inputs);
    if (!result.is_valid())
      throw nb::python_error();
    return result;
  });
}

} // namespace pw::python

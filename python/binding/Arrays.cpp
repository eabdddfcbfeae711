#include "python/binding/Arrays.h"

#include "llvm/ADT/DenseMap.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <bit>

namespace pw::python {
namespace {

/// Never destroyed, since Python may be gone by then.
struct Frameworks {
  nb::object finder;
  llvm::DenseMap<PyObject *, const Framework *> byType;

  static Frameworks &get() {
    static auto *frameworks = new Frameworks;
    return *frameworks;
  }

  const Framework *find(nb::handle type) {
    if (auto found = byType.find(type.ptr()); found != byType.end())
      return found->second;
    nb::object own = finder(type);
    if (own.is_none())
      return nullptr;
    return byType[type.inc_ref().ptr()] =
               nb::cast<const Framework *>(own.release());
  }
};

/// By Element.
constexpr std::array<int, 7> numPyTypes{NPY_HALF,   NPY_NOTYPE, NPY_FLOAT,
                                        NPY_DOUBLE, NPY_BOOL,   NPY_INT32,
                                        NPY_INT64};

/// The entry of numPyTypes for one of NumPy's own scalars, or null.
const int *findScalarType(PyObject *object) {
  if (PyArray_CheckExact(object) || !PyArray_IsScalar(object, Generic))
    return nullptr;
  PyArray_Descr *described = PyArray_DescrFromScalar(object);
  const int *type = llvm::find(numPyTypes, described->type_num);
  Py_DECREF(described);
  return type == numPyTypes.end() ? nullptr : type;
}

DLTensor toDLTensor(Tensor &tensor, int device) {
  return {tensor.buffer.get(),
          {device < 0 ? kDLCPU : kDLCUDA, std::max(device, 0)},
          static_cast<int>(tensor.type.shape.size()),
          toDLPack(tensor.type.element),
          tensor.type.shape.data(),
          nullptr,
          0};
}

/// A DLPack structure that owns its tensor.
struct Owner : DLManagedTensor {
  Owner(Tensor tensor, int device) : owned(std::move(tensor)) {
    dl_tensor = toDLTensor(owned, device);
    manager_ctx = nullptr;
    deleter = [](DLManagedTensor *self) { delete static_cast<Owner *>(self); };
  }
  Tensor owned;
};

} // namespace

void setFrameworkFinder(nb::object finder) {
  if (PyArray_ImportNumPyAPI() < 0)
    throw nb::python_error();
  Frameworks::get().finder = std::move(finder);
}

bool Operands::readNumber(nb::handle argument) {
  PyObject *object = argument.ptr();
  Element element = Element::i64;
  int64_t bits = 0;
  if (PyFloat_CheckExact(object)) {
    element = Element::f64;
    bits = std::bit_cast<int64_t>(PyFloat_AsDouble(object));
  } else if (PyBool_Check(object)) {
    element = Element::i1;
    bits = object == Py_True;
  } else if (const auto *type = findScalarType(object)) {
    element = static_cast<Element>(type - numPyTypes.begin());
    PyArray_ScalarAsCtype(object, &bits);
  } else if (!PyLong_CheckExact(object) || !nb::try_cast(argument, bits)) {
    return false;
  }
  hostScalars.push_back(views.size());
  views.push_back({element,
                   {},
                   nullptr,
                   std::bit_cast<int64_t>(&words.emplace_back(bits))});
  return true;
}

/// Twice as fast as asking for a capsule.
bool Operands::describeNumPy(nb::handle argument, DLTensor &tensor) {
  auto *array = reinterpret_cast<PyArrayObject *>(argument.ptr());
  const auto *type = llvm::find(numPyTypes, PyArray_TYPE(array));
  int rank = PyArray_NDIM(array);
  if (type == numPyTypes.end() || PyArray_ISBYTESWAPPED(array) ||
      rank > PW_MAX_RANK)
    return false;
  tensor = {PyArray_DATA(array),
            {kDLCPU, 0},
            rank,
            toDLPack(static_cast<Element>(type - numPyTypes.begin())),
            PyArray_DIMS(array),
            nullptr,
            0};
  if (PyArray_IS_C_CONTIGUOUS(array))
    return true;
  tensor.strides = strides.data();
  for (auto [stride, bytes] :
       llvm::zip(strides, llvm::ArrayRef(PyArray_STRIDES(array), rank))) {
    if (bytes % PyArray_ITEMSIZE(array))
      return false;
    stride = bytes / PyArray_ITEMSIZE(array);
  }
  return true;
}

bool Operands::describeByProtocol(nb::handle argument, DLTensor &tensor) {
  nb::ndarray<nb::ro> &array = arrays.emplace_back();
  if (!nb::try_cast(argument, array, false))
    return false;
  tensor = {const_cast<void *>(array.data()),
            std::bit_cast<DLDevice>(
                std::array{array.device_type(), array.device_id()}),
            static_cast<int>(array.ndim()),
            std::bit_cast<DLDataType>(array.dtype()),
            const_cast<int64_t *>(array.shape_ptr()),
            const_cast<int64_t *>(array.stride_ptr()),
            0};
  return true;
}

bool Operands::describe(nb::handle argument, DLTensor &tensor) {
  if (PyArray_CheckExact(argument.ptr()) && describeNumPy(argument, tensor))
    return true;
  const Framework *own = Frameworks::get().find(argument.type());
  if (!own)
    return false;
  if (asks && own != framework && own->exchange && own->isWatched().is(Py_True))
    return false;
  if (!framework && (own->exchange || !own->fromCapsule.is_none()))
    framework = own;
  if (asks && !own->declines.is_none() && own->declines(argument).is(Py_True))
    return false;
  if (!own->exchange)
    return describeByProtocol(own->convert.is_none() ? nb::borrow(argument)
                                                     : own->convert(argument),
                              tensor);
  if (!own->exchange->describe(argument.ptr(), &tensor))
    return true;
  // A tensor may have no memory of its own, as under PyTorch's vmap.
  PyErr_Clear();
  return false;
}

bool Operands::readArray(nb::handle argument) {
  DLTensor tensor;
  if (!describe(argument, tensor))
    return false;
  std::optional<View> view = llvm::expectedToOptional(fromDLPack(tensor));
  if (!view || (!tensor.data && !llvm::is_contained(view->shape, 0)))
    return false;
  auto keep = [&](const int64_t *list) {
    words.append(list, list + tensor.ndim);
    return words.end() - tensor.ndim;
  };
  view->shape = {keep(tensor.shape), view->shape.size()};
  view->strides = tensor.strides ? keep(tensor.strides) : nullptr;
  if (!tensor.ndim && tensor.device.device_type == kDLCPU)
    hostScalars.push_back(views.size());
  else if (llvm::Error error = device.add(tensor.device))
    check(makeError("array {0} {1}", views.size(), toString(std::move(error))));
  views.push_back(*view);
  return true;
}

bool Operands::read(const nb::tuple &arguments) {
  objects = {PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()};
  // Views point into it.
  words.reserve(arguments.size() * 2 * PW_MAX_RANK);
  return append(arguments);
}

bool Operands::append(const nb::tuple &arguments) {
  for (nb::handle argument : arguments)
    if (!readNumber(argument) && !readArray(argument))
      return false;
  return true;
}

void Operands::appendKey(llvm::SmallVectorImpl<int64_t> &key) const {
  for (const View &view : views) {
    key.push_back(-1 - static_cast<int64_t>(view.element));
    key.append(view.shape.begin(), view.shape.end());
  }
}

void Operands::moveScalars(const Place &place, const Signature &signature) {
  size_t kept = 0;
  llvm::erase_if(hostScalars, [&](size_t position) {
    if (!llvm::is_contained(signature.hosts, position) &&
        ++kept <= runtime::cuda::Launcher::maxNumbers)
      return false;
    View &view = views[position];
    view.address =
        View::of(moved.emplace_back(check(upload(borrow(view), place)).front()))
            .address;
    return true;
  });
}

Tensor borrow(const View &view) {
  return {view.getType(),
          {std::bit_cast<std::byte *>(view.address), [](std::byte *) {}}};
}

nb::object toCapsule(Tensor tensor, int device) {
  auto *owner = new Owner(std::move(tensor), device);
  // A consumer renames the capsule when it takes the tensor over.
  auto dropUnused = [](PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
      delete static_cast<Owner *>(PyCapsule_GetPointer(capsule, "dltensor"));
  };
  return nb::steal(PyCapsule_New(owner, "dltensor", dropUnused));
}

nb::object toNumPy(Tensor tensor) {
  if (tensor.type.element == Element::bf16)
    throw Failure("NumPy has no bfloat16; convert the result with astype");
  nb::object array = nb::steal(PyArray_SimpleNewFromData(
      static_cast<int>(tensor.type.shape.size()), tensor.type.shape.data(),
      numPyTypes[static_cast<size_t>(tensor.type.element)],
      tensor.buffer.get()));
  if (!array.is_valid() ||
      PyArray_SetBaseObject(reinterpret_cast<PyArrayObject *>(array.ptr()),
                            toCapsule(std::move(tensor), -1).release().ptr()))
    throw nb::python_error();
  return array;
}

nb::object toArray(Tensor tensor, int device, const Framework *framework) {
  if (!framework && device >= 0)
    throw Failure(
        "the arrays' package has no from_dlpack to make results with");
  if (!framework)
    return toNumPy(std::move(tensor));
  return framework->fromCapsule(toCapsule(std::move(tensor), device), device);
}

nb::object toScalar(nb::handle array) {
  auto *own = reinterpret_cast<PyArrayObject *>(array.ptr());
  nb::object scalar = nb::steal(PyArray_ToScalar(PyArray_DATA(own), own));
  if (!scalar.is_valid())
    throw nb::python_error();
  return scalar;
}

std::pair<nb::object, int64_t> allocateArray(const View &like,
                                             nb::handle allocator,
                                             const Framework &framework) {
  auto rank = std::ssize(like.shape);
  nb::object shape = nb::steal(PyTuple_New(rank)),
             strides = nb::steal(PyTuple_New(rank));
  for (int64_t axis = rank, stride = 1; axis--;
       stride *= std::max<int64_t>(like.shape[axis], 1)) {
    PyTuple_SET_ITEM(shape.ptr(), axis, PyLong_FromLongLong(like.shape[axis]));
    PyTuple_SET_ITEM(strides.ptr(), axis, PyLong_FromLongLong(stride));
  }
  nb::object array = allocator(
      shape, strides, framework.types[static_cast<size_t>(like.element)]);
  DLTensor tensor;
  if (framework.exchange->describe(array.ptr(), &tensor))
    throw nb::python_error();
  return {std::move(array), check(fromDLPack(tensor)).address};
}

} // namespace pw::python

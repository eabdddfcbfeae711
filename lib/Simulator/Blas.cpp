// cuBLAS, as a plain loop.

#include "lib/Simulator/State.h"

#include "llvm/ADT/APFloat.h"

#include <bit>
#include <numeric>
#include <utility>
#include <vector>

using namespace pw::runtime::cuda;

namespace pw::simulator {
namespace {

constexpr int blasInvalidValue = 7, blasNotSupported = 15;

struct Blas {
  Handle stream = nullptr;
  /// 0 for the handle's own.
  Address workspace = 0;
  int64_t workspaceBytes = 0;
  /// The stream that last queued work on the handle's own workspace.
  Handle user = nullptr;
  int mathMode = 0;
};

/// A batch of column-major matrices, transposed or not.
struct Matrices {
  Address address;
  int type;
  int64_t leading, batchStride, rows, columns;
  bool isTransposed;

  int64_t getWidth() const {
    if (type == typeF16 || type == typeBF16)
      return 2;
    return type == typeF32 ? 4 : 8;
  }

  const llvm::fltSemantics &getHalf() const {
    return type == typeF16 ? llvm::APFloat::IEEEhalf()
                           : llvm::APFloat::BFloat();
  }

  template <typename Element>
  Element &at(int64_t batch, int64_t row, int64_t column) const {
    if (isTransposed)
      std::swap(row, column);
    return *std::bit_cast<Element *>(
        address + (batch * batchStride + column * leading + row) * getWidth());
  }

  template <typename Float>
  Float read(int64_t batch, int64_t row, int64_t column) const {
    if (getWidth() > 2)
      return at<Float>(batch, row, column);
    llvm::APInt bits(16, at<uint16_t>(batch, row, column));
    return llvm::APFloat(getHalf(), bits).convertToFloat();
  }

  template <typename Float>
  void write(int64_t batch, int64_t row, int64_t column, Float value) const {
    if (getWidth() > 2) {
      at<Float>(batch, row, column) = value;
      return;
    }
    llvm::APFloat half(value);
    bool isInexact = false;
    half.convert(getHalf(), llvm::APFloat::rmNearestTiesToEven, &isInexact);
    at<uint16_t>(batch, row, column) = half.bitcastToAPInt().getZExtValue();
  }

  bool isValid(Memory &memory, int64_t batch) const {
    auto last = std::bit_cast<Address>(
        &at<std::byte>(batch - 1, rows - 1, columns - 1));
    return leading >= (isTransposed ? columns : rows) && batchStride >= 0 &&
           address % getWidth() == 0 &&
           memory.contains(address, last + getWidth() - address);
  }
};

struct Product {
  Matrices a, b, c;
  int64_t batch;
  double scale, kept;

  /// The combinations of types in cuBLAS's manual that sum in f32 or f64.
  bool isSupported(int compute) const {
    if (a.type != b.type)
      return false;
    if (compute == computeF64)
      return a.type == typeF64 && c.type == typeF64;
    return compute == computeF32 &&
           (a.type == typeF32 || a.type == typeF16 || a.type == typeBF16) &&
           (c.type == a.type || c.type == typeF32);
  }

  /// The results of a batch must not overlap.
  bool isValid(Memory &memory) const {
    return std::min({batch, c.rows, c.columns, a.columns}) > 0 &&
           (batch == 1 || c.batchStride >= c.leading * c.columns) &&
           a.isValid(memory, batch) && b.isValid(memory, batch) &&
           c.isValid(memory, batch);
  }

  /// Each sum has one accumulator, the worst that cuBLAS may do.
  template <typename Float>
  void compute(int64_t item) const {
    int64_t terms = a.columns;
    std::vector<Float> left, right(terms);
    for (int64_t row = 0; row < c.rows; ++row)
      for (int64_t term = 0; term < terms; ++term)
        left.push_back(a.read<Float>(item, row, term));
    for (int64_t column = 0; column < c.columns; ++column) {
      for (int64_t term = 0; term < terms; ++term)
        right[term] = b.read<Float>(item, term, column);
      for (int64_t row = 0; row < c.rows; ++row) {
        Float sum = std::inner_product(right.begin(), right.end(),
                                       left.begin() + row * terms, Float(0)) *
                    Float(scale);
        if (kept != 0)
          sum += Float(kept) * c.read<Float>(item, row, column);
        c.write(item, row, column, sum);
      }
    }
  }
};

int multiply(Handle handle, int operationA, int operationB, int64_t m,
             int64_t n, int64_t k, const void *alpha, Address addressA,
             int typeA, int64_t leadingA, int64_t strideA, Address addressB,
             int typeB, int64_t leadingB, int64_t strideB, const void *beta,
             Address addressC, int typeC, int64_t leadingC, int64_t strideC,
             int64_t batch, int compute, int algorithm) {
  auto readScale = [&](const void *scale) {
    return compute == computeF64 ? *static_cast<const double *>(scale)
                                 : *static_cast<const float *>(scale);
  };
  Product product{{addressA, typeA, leadingA, strideA, m, k,
                   operationA == operationTransposed},
                  {addressB, typeB, leadingB, strideB, k, n,
                   operationB == operationTransposed},
                  {addressC, typeC, leadingC, strideC, m, n, false},
                  batch,
                  readScale(alpha),
                  readScale(beta)};
  auto &blas = *static_cast<Blas *>(handle);
  if (!product.isSupported(compute) || algorithm != algorithmDefault)
    return blasNotSupported;
  auto isValid = [=, workspace = blas.workspace,
                  bytes = blas.workspaceBytes](Memory &memory) {
    return product.isValid(memory) &&
           (!workspace || memory.contains(workspace, bytes));
  };
  bool mayRoundEarly =
      product.c.getWidth() == 2 && blas.mathMode != mathFullReductions;
  return onDevice([&](State &state) {
    if (!isValid(state.memory))
      return blasInvalidValue;
    bool isShared = false;
    if (!blas.workspace) {
      Handle before = std::exchange(blas.user, blas.stream);
      isShared = before != blas.stream && state.streams.isBusy(before);
    }
    state.streams.queue(blas.stream, [=, &state]() -> std::string {
      if (isShared)
        return "two streams use one workspace of cuBLAS at a time";
      if (mayRoundEarly)
        return "cuBLAS may add partial results as halves";
      if (!isValid(state.memory))
        return "a product uses memory that was freed";
      for (int64_t item = 0; item < batch; ++item)
        compute == computeF64 ? product.compute<double>(item)
                              : product.compute<float>(item);
      return {};
    });
    return 0;
  });
}

} // namespace

bool provideBlas(Driver &driver) {
  driver.cublasCreate = [](Handle *handle) { return *handle = new Blas, 0; };
  driver.cublasSetStream = [](Handle handle, Handle stream) {
    auto &blas = *static_cast<Blas *>(handle);
    blas.stream = stream;
    blas.workspace = 0;
    return 0;
  };
  driver.cublasSetWorkspace = [](Handle handle, Address workspace,
                                 size_t bytes) {
    auto &blas = *static_cast<Blas *>(handle);
    blas.workspace = workspace;
    blas.workspaceBytes = static_cast<int64_t>(bytes);
    return 0;
  };
  driver.cublasSetMathMode = [](Handle handle, int mode) {
    return static_cast<Blas *>(handle)->mathMode = mode, 0;
  };
  driver.cublasGemmStridedBatchedEx = multiply;
  return true;
}

} // namespace pw::simulator

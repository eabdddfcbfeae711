// cuBLAS, as a plain loop.

#include "lib/Simulator/State.h"

#include <bit>
#include <utility>

using namespace pw::runtime::cuda;

namespace pw::simulator {
namespace {

constexpr int blasInvalidValue = 7;

struct Blas {
  Handle stream = nullptr;
  /// 0 for the handle's own.
  Address workspace = 0;
  int64_t workspaceBytes = 0;
  /// The stream that last queued work on the handle's own workspace.
  Handle user = nullptr;
};

/// A batch of column-major matrices, transposed or not.
template <typename Float>
struct Matrices {
  Address address;
  int64_t leading, batchStride;
  bool isTransposed;

  Float &at(int64_t batch, int64_t row, int64_t column) const {
    if (isTransposed)
      std::swap(row, column);
    return std::bit_cast<Float *>(
        address)[batch * batchStride + column * leading + row];
  }

  bool isValid(Memory &memory, int64_t batch, int64_t rows,
               int64_t columns) const {
    auto end =
        std::bit_cast<Address>(&at(batch - 1, rows - 1, columns - 1) + 1);
    return leading >= (isTransposed ? columns : rows) && batchStride >= 0 &&
           memory.contains(address, end - address);
  }
};

template <typename Float>
int multiply(Handle handle, int operationA, int operationB, int64_t m,
             int64_t n, int64_t k, const void *alpha, Address addressA,
             int64_t leadingA, int64_t strideA, Address addressB,
             int64_t leadingB, int64_t strideB, const void *beta,
             Address addressC, int64_t leadingC, int64_t strideC,
             int64_t batch) {
  Matrices<Float> a{addressA, leadingA, strideA,
                    operationA == operationTransposed},
      b{addressB, leadingB, strideB, operationB == operationTransposed},
      c{addressC, leadingC, strideC, false};
  Float scale = *static_cast<const Float *>(alpha),
        kept = *static_cast<const Float *>(beta);
  auto &blas = *static_cast<Blas *>(handle);
  auto isValid = [=, workspace = blas.workspace,
                  bytes = blas.workspaceBytes](Memory &memory) {
    return a.isValid(memory, batch, m, k) && b.isValid(memory, batch, k, n) &&
           c.isValid(memory, batch, m, n) &&
           (!workspace || memory.contains(workspace, bytes));
  };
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
      if (!isValid(state.memory))
        return "a product uses memory that was freed";
      for (int64_t item = 0; item < batch; ++item)
        for (int64_t column = 0; column < n; ++column)
          for (int64_t row = 0; row < m; ++row) {
            // One accumulator, the worst that cuBLAS may do.
            Float sum = 0;
            for (int64_t term = 0; term < k; ++term)
              sum += a.at(item, row, term) * b.at(item, term, column);
            Float &result = c.at(item, row, column);
            result = sum * scale + (kept != 0 ? kept * result : 0);
          }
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
  driver.cublasSetMathMode = [](Handle, int) { return 0; };
  driver.cublasSgemmStridedBatched = multiply<float>;
  driver.cublasDgemmStridedBatched = multiply<double>;
  return true;
}

} // namespace pw::simulator

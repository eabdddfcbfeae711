// Matrix products on a device.
//
// cuBLAS may add all the terms of an f32 sum in one accumulator, and each
// addition may lose 2^-24 of the sum of magnitudes. The promised 1e-5 allows a
// term 167 roundings. It meets at most 128 in its block, 15 as blocks add up in
// place, and one each time that such runs are paired. That is enough for 2^35
// terms, whose operands would take a terabyte.

#include "lib/Runtime/Cuda.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Lock.h"

#include <algorithm>
#include <bit>

namespace pw::runtime::cuda {
namespace {

constexpr int64_t blockTerms = 128, runTerms = 16 * blockTerms;
constexpr auto bitsOfOne = std::bit_cast<uint32_t>(1.0F);
/// What follows a 1 in its buffer stays aligned as cuBLAS likes it.
constexpr int64_t spaceForOne = 256;

/// A product that gives the `count` floats at `from`. `one` holds a 1.
pwrt_product describeCopy(Address to, Address from, int64_t count,
                          Address one) {
  return {4, 1, 1, count, 1, {one, 0, 1, 1}, {from, 0, 1, count}, to};
}

/// The product over `count` of the terms, from `first` on.
pwrt_product takeTerms(pwrt_product product, int64_t first, int64_t count) {
  for (pwrt_matrices *matrices : {&product.a, &product.b})
    matrices->address += first * matrices->step * product.width;
  product.terms = count;
  return product;
}

} // namespace

bool Launcher::fill(Address to, uint32_t word, int64_t count) {
  return platform.check(driver.cuMemsetD32Async(to, word, count, handle),
                        "fill memory");
}

bool Launcher::multiplyMatrices(const pwrt_product &product) {
  auto [width, batch, rows, columns, terms, a, b, c] = product;
  if (!batch || !rows || !columns)
    return true;
  if (!terms)
    return fill(c, 0, batch * rows * columns * width / 4);
  if (width == 8 || terms <= blockTerms)
    return callBlas(product, false);
  // A small result would leave the device idle, and its blocks' results take no
  // more memory than the operands.
  if (batch == 1 && rows * columns <= blockTerms * (rows + columns))
    return multiplyBlocksAtOnce(product);
  return multiplyBlocksInTurn(product);
}

/// The blocks are a batch, whose second half is added to its first until one
/// block is left.
bool Launcher::multiplyBlocksAtOnce(const pwrt_product &product) {
  int64_t size = product.rows * product.columns,
          whole = product.terms / blockTerms, rest = product.terms % blockTerms,
          blocks = whole + (rest > 0);
  Address one = allocate(spaceForOne + 4 * blocks * size);
  if (!one)
    return false;
  Address partials = one + spaceForOne;
  pwrt_product most = takeTerms(product, 0, blockTerms),
               last = takeTerms(product, whole * blockTerms, rest);
  most.batch = whole;
  for (pwrt_matrices *matrices : {&most.a, &most.b})
    matrices->batch_stride = blockTerms * matrices->step;
  most.c = partials;
  last.c = partials + 4 * whole * size;
  bool isQueued = fill(one, bitsOfOne, 1) && callBlas(most, false) &&
                  (!rest || callBlas(last, false));
  while (isQueued && blocks > 1) {
    int64_t half = blocks / 2;
    blocks -= half;
    isQueued = callBlas(
        describeCopy(partials, partials + 4 * blocks * size, half * size, one),
        true);
  }
  isQueued = isQueued && copy(product.c, partials, 4 * size);
  return release(one) && isQueued;
}

/// A run of blocks adds up in the result. More terms are cut in two, which
/// takes a second result for each level.
bool Launcher::multiplyBlocksInTurn(const pwrt_product &product) {
  int64_t terms = product.terms;
  if (terms <= runTerms) {
    for (int64_t first = 0; first < terms; first += blockTerms)
      if (!callBlas(
              takeTerms(product, first, std::min(blockTerms, terms - first)),
              first > 0))
        return false;
    return true;
  }
  auto split = static_cast<int64_t>(std::bit_floor<uint64_t>(terms - 1));
  if (!multiplyBlocksInTurn(takeTerms(product, 0, split)))
    return false;
  int64_t size = product.batch * product.rows * product.columns;
  Address one = allocate(spaceForOne + 4 * size);
  if (!one)
    return false;
  pwrt_product rest = takeTerms(product, split, terms - split);
  rest.c = one + spaceForOne;
  bool isQueued = fill(one, bitsOfOne, 1) && multiplyBlocksInTurn(rest) &&
                  callBlas(describeCopy(product.c, rest.c, size, one), true);
  return release(one) && isQueued;
}

bool Launcher::callBlas(const pwrt_product &product, bool adds) {
  auto [width, batch, rows, columns, terms, a, b, c] = product;
  auto check = [](int status) {
    return !status || fail("cuBLAS failed with status %d", status);
  };
  if (!workspace)
    workspace = allocate(device.workspaceBytes);
  if (!workspace)
    return false;
  // A handle has one stream at a time, and each change resets its workspace.
  Lock lock(platform.mutex);
  platform.hasBlas = platform.hasBlas || platform.loadBlas(platform.driver);
  if (!platform.hasBlas)
    return false;
  if (Handle blas = nullptr; !device.blas) {
    if (!check(driver.cublasCreate(&blas)) ||
        !check(driver.cublasSetMathMode(blas, mathDefault)))
      return false;
    device.blas = blas;
  }
  // cuBLAS is column-major, so it computes cᵀ = bᵀ·aᵀ.
  auto runsAlongTerms = [&](const pwrt_matrices &matrices) {
    return matrices.step == 1 && matrices.stride >= terms;
  };
  auto getLeading = [&](const pwrt_matrices &matrices) {
    return runsAlongTerms(matrices) ? matrices.stride : matrices.step;
  };
  const float narrow[]{1, 0};
  const double wide[]{1, 0};
  const auto *scales = width == 4 ? reinterpret_cast<const std::byte *>(narrow)
                                  : reinterpret_cast<const std::byte *>(wide);
  auto gemm = width == 4 ? driver.cublasSgemmStridedBatched
                         : driver.cublasDgemmStridedBatched;
  return check(driver.cublasSetStream(device.blas, handle)) &&
         check(driver.cublasSetWorkspace(device.blas, workspace,
                                         device.workspaceBytes)) &&
         check(gemm(device.blas,
                    runsAlongTerms(b) ? operationTransposed : operationPlain,
                    runsAlongTerms(a) ? operationPlain : operationTransposed,
                    columns, rows, terms, scales, b.address, getLeading(b),
                    b.batch_stride, a.address, getLeading(a), a.batch_stride,
                    scales + (adds ? 0 : width), c, columns, rows * columns,
                    batch));
}

} // namespace pw::runtime::cuda

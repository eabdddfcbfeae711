// Matrix products on a device. cuBLAS may add all the terms of an f32 sum in
// one accumulator, so a long sum is cut into blocks.

#include "lib/Runtime/Cuda.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Lock.h"

#include <algorithm>
#include <bit>

namespace pw::runtime::cuda {
namespace {

constexpr int64_t blockTerms = 512;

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
  for (int64_t first = 0; first < terms; first += blockTerms)
    if (!callBlas(
            takeTerms(product, first, std::min(blockTerms, terms - first)),
            first > 0))
      return false;
  return true;
}

/// The blocks are a batch, and their sum is a product with a row of ones.
bool Launcher::multiplyBlocksAtOnce(const pwrt_product &product) {
  int64_t size = product.rows * product.columns,
          whole = product.terms / blockTerms, rest = product.terms % blockTerms,
          blocks = whole + (rest > 0);
  Address partials = allocate(4 * blocks * (size + 1));
  if (!partials)
    return false;
  Address ones = partials + 4 * blocks * size;
  pwrt_product most = takeTerms(product, 0, blockTerms),
               last = takeTerms(product, whole * blockTerms, rest);
  most.batch = whole;
  for (pwrt_matrices *matrices : {&most.a, &most.b})
    matrices->batch_stride = blockTerms * matrices->step;
  most.c = partials;
  last.c = partials + 4 * whole * size;
  bool isQueued = callBlas(most, false) && (!rest || callBlas(last, false)) &&
                  fill(ones, std::bit_cast<uint32_t>(1.0F), blocks) &&
                  multiplyMatrices({4,
                                    1,
                                    1,
                                    size,
                                    blocks,
                                    {ones, 0, blocks, 1},
                                    {partials, 0, 1, size},
                                    product.c});
  return release(partials) && isQueued;
}

bool Launcher::callBlas(const pwrt_product &product, bool adds) {
  auto [width, batch, rows, columns, terms, a, b, c] = product;
  auto check = [](int status) {
    return !status || fail("cuBLAS failed with status %d", status);
  };
  // A handle has one stream at a time.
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
         check(gemm(device.blas,
                    runsAlongTerms(b) ? operationTransposed : operationPlain,
                    runsAlongTerms(a) ? operationPlain : operationTransposed,
                    columns, rows, terms, scales, b.address, getLeading(b),
                    b.batch_stride, a.address, getLeading(a), a.batch_stride,
                    scales + (adds ? 0 : width), c, columns, rows * columns,
                    batch));
}

} // namespace pw::runtime::cuda

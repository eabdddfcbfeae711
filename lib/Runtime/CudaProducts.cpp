// Matrix products on a device.
//
// cuBLAS may add all the terms of a sum in one accumulator, whose error grows
// with their number. So a long f32 sum is cut into blocks, and each call adds
// one block to a result. The compiler asks for several partial results where
// one would leave the device idle, and adds those in a kernel of its own.

#include "lib/Runtime/Cuda.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Lock.h"
#include "pw/product_form.h"

#include <algorithm>

namespace pw::runtime::cuda {
namespace {

int64_t getFactorBytes(int64_t form) { return form & PW_PRODUCT_BYTES; }

int64_t getResultBytes(int64_t form) {
  return std::max<int64_t>(getFactorBytes(form),
                           form & PW_PRODUCT_ROUNDS ? 2 : 4);
}

int getType(int64_t bytes, int64_t form) {
  if (bytes == 2)
    return form & PW_PRODUCT_F16 ? typeF16 : typeBF16;
  return bytes == 4 ? typeF32 : typeF64;
}

int64_t getBlockTerms(const pwrt_product &product) {
  if (int64_t count = product.width >> PW_PRODUCT_BLOCK_SHIFT & 0xFFFF)
    return count * PW_PRODUCT_TERMS;
  return getFactorBytes(product.width) == 4 ? PW_PRODUCT_TERMS : product.terms;
}

/// The product over `count` of the terms, from `first` on.
pwrt_product takeTerms(pwrt_product product, int64_t first, int64_t count) {
  for (pwrt_matrices *matrices : {&product.a, &product.b})
    matrices->address += first * matrices->step * getFactorBytes(product.width);
  product.terms = count;
  return product;
}

/// For one item of the batch, a batch of `count` blocks of terms.
pwrt_product takeBlocks(pwrt_product product, int64_t item, int64_t count) {
  for (pwrt_matrices *matrices : {&product.a, &product.b}) {
    matrices->address +=
        item * matrices->batch_stride * getFactorBytes(product.width);
    matrices->batch_stride = product.terms * matrices->step;
  }
  product.c +=
      item * product.rows * product.columns * getResultBytes(product.width);
  product.batch = count;
  return product;
}

} // namespace

bool Launcher::multiplyMatrices(const pwrt_product &product) {
  auto [form, batch, rows, columns, terms, a, b, c] = product;
  int64_t size = batch * rows * columns, bytes = size * getResultBytes(form),
          parts = std::max<int64_t>(form >> PW_PRODUCT_PARTS_SHIFT, 1);
  bool adds = form & PW_PRODUCT_ADDS;
  if (!size || (!terms && adds))
    return true;
  if (!terms)
    return platform.check(driver.cuMemsetD8Async(c, 0, parts * bytes, handle),
                          "fill memory");
  int64_t length = getBlockTerms(product), whole = terms / length;
  for (int64_t block = 0; block * length < terms;) {
    int64_t part = block % parts, count = std::min(parts - part, whole - block);
    pwrt_product next = takeTerms(product, block * length,
                                  std::min(length, terms - block * length));
    next.c += part * bytes;
    bool isLater = adds || block >= parts;
    // Either the batch or the blocks can share a call.
    if (count <= batch) {
      if (!callBlas(next, rows * columns, isLater))
        return false;
      ++block;
      continue;
    }
    for (int64_t item = 0; item < batch; ++item)
      if (!callBlas(takeBlocks(next, item, count), size, isLater))
        return false;
    block += count;
  }
  return true;
}

bool Launcher::callBlas(const pwrt_product &product, int64_t resultStride,
                        bool adds) {
  auto [form, batch, rows, columns, terms, a, b, c] = product;
  auto check = [](int status) {
    return !status || fail("cuBLAS failed with status %d", status);
  };
  // A handle has one stream at a time, and each change resets its workspace.
  Lock lock(platform.mutex);
  platform.hasBlas = platform.hasBlas || platform.loadBlas(platform.driver);
  if (!platform.hasBlas)
    return false;
  if (Handle blas = nullptr; !device.blas) {
    if (!check(driver.cublasCreate(&blas)) ||
        !check(driver.cublasSetMathMode(blas, mathFullReductions)))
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
  const float narrow[]{0, 1};
  const double wide[]{0, 1};
  int factor = getType(getFactorBytes(form), form);
  auto getScale = [&](bool isOne) -> const void * {
    if (factor == typeF64)
      return &wide[isOne];
    return &narrow[isOne];
  };
  return check(driver.cublasSetStream(device.blas, handle)) &&
         check(driver.cublasSetWorkspace(device.blas, workspace,
                                         device.workspaceBytes)) &&
         check(driver.cublasGemmStridedBatchedEx(
             device.blas,
             runsAlongTerms(b) ? operationTransposed : operationPlain,
             runsAlongTerms(a) ? operationPlain : operationTransposed, columns,
             rows, terms, getScale(true), b.address, factor, getLeading(b),
             b.batch_stride, a.address, factor, getLeading(a), a.batch_stride,
             getScale(adds), c, getType(getResultBytes(form), form), columns,
             resultStride, batch, factor == typeF64 ? computeF64 : computeF32,
             algorithmDefault));
}

} // namespace pw::runtime::cuda

// Arguments of any layout, against inaccessible pages and on the simulator.

#include "lib/Driver/Jit.h"

#include <gtest/gtest.h>

#include <sys/mman.h>

using namespace llvm;

namespace pw {
namespace {

constexpr StringLiteral source = R"(
  !x = tensor<?x?xf32>
  func.func @map(%x: !x, %y: !x) -> (!x, !x) {
    %product = pw.mul %x, %y : !x
    return %product, %y : !x, !x
  }
  func.func @sums(%x: !x, %y: !x) -> (!x, tensor<?xf32>, tensor<f32>) {
    %top = pw.reduce_max %x axes [1] keep_dims : !x
    %z = pw.axpy %x, %y, %top : !x, !x, tensor<?x1xf32>
    %columns = pw.sum %z axes [0] : !x
    %all = pw.sum %y axes [0, 1] : !x
    return %z, %columns, %all : !x, tensor<?xf32>, tensor<f32>
  }
  func.func @layouts(%x: !x, %y: !x) -> (!x, tensor<?xf32>) {
    %turned = pw.transpose %y permutation [1, 0] : !x
    %product = pw.mm %x, %turned : !x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %rows = tensor.dim %x, %c0 : !x
    %columns = tensor.dim %x, %c1 : !x
    %count = arith.muli %rows, %columns : index
    %flat = pw.reshape %x, %count : !x -> tensor<?xf32>
    return %product, %flat : !x, tensor<?xf32>
  })";

/// Memory that ends, or starts, at a page that faults.
Buffer allocateGuarded(size_t bytes, bool atEnd) {
  constexpr size_t page = 4096;
  size_t inner = alignTo(bytes, page), whole = inner + 2 * page;
  auto *base = static_cast<std::byte *>(
      mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(base + page, inner, PROT_READ | PROT_WRITE);
  return {base + page + (atEnd ? inner - bytes : 0),
          [=](std::byte *) { munmap(base, whole); }};
}

/// A matrix of small whole numbers, in one of several layouts and as a copy.
struct Matrix {
  Matrix(int64_t rows, int64_t columns, unsigned layout, bool atEnd)
      : dense(cantFail(allocateTensor({Element::f32, {rows, columns}}))) {
    const std::array<int64_t, 2> layouts[]{
        {columns, 1},     {1, rows},     {columns + 3, 1},
        {3 * columns, 3}, {7, 7 * rows}, {0, 1},
        {1, 0},           {-columns, 1}, {columns + 1, -1}};
    strides = layouts[layout % std::size(layouts)];
    runtime::Extent extent =
        *View{Element::f32, dense.type.shape, strides.data(), 0}.getExtent();
    first = -extent.begin / 4;
    int64_t count = (extent.end - extent.begin) / 4;
    storage = {{Element::f32, {count}}, allocateGuarded(4 * count, atEnd)};
    for (int64_t i = 0; i < count; ++i)
      setFloat(storage, i, static_cast<double>(i * 7 % 5 - 2));
    for (int64_t i = 0; i < rows * columns; ++i)
      setFloat(dense, i,
               getFloat(storage, first + i / columns * strides[0] +
                                     i % columns * strides[1]));
  }

  View getView(const Tensor &at) const {
    return {Element::f32, dense.type.shape, strides.data(),
            View::of(at).address + 4 * first};
  }

  Tensor dense, storage;
  std::array<int64_t, 2> strides{};
  int64_t first;
};

void compare(const Program &program, Jit &jit, const Place &place,
             const Matrix &x, const Matrix &y, bool atEnd) {
  std::vector<Tensor> inputs = cantFail(upload({x.storage, y.storage}, place));
  Call call(jit, place);
  cantFail(call.prepare({x.getView(inputs[0]), y.getView(inputs[1])}));
  std::vector<Tensor> expected =
                          cantFail(program.interpret({x.dense, y.dense})),
                      results;
  for (const Tensor &like : expected)
    results.push_back(
        {like.type, allocateGuarded(*like.type.getBytes(), atEnd)});
  results = cantFail(upload(results, place));
  ASSERT_EQ(toString(call.run(getViews(results))), "");
  for (auto [found, wanted] : zip(cantFail(download(results, place)), expected))
    ASSERT_EQ(toString(compareTensors(found, wanted, {0, 0})), "");
}

/// The entry, and a processor or the simulator.
using Layouts = testing::TestWithParam<std::tuple<const char *, const char *>>;

TEST_P(Layouts, GiveWhatContiguousCopiesGive) {
  auto [entry, where] = GetParam();
  bool isGpu = StringRef(where) == "cuda-sim";
  CpuTarget target = cantFail(CpuTarget::create(isGpu ? "native" : where));
  if (errorToBool(target.checkRunsHere()))
    GTEST_SKIP();
  Program program =
      cantFail(Program::parse(MemoryBuffer::getMemBufferCopy(source), entry));
  Jit jit(program, target, {.usesCache = false});
  Place place{2, cantFail(openDevice(isGpu ? Backend::CudaSim : Backend::Cpu))};
  for (unsigned layout = 0; layout < 9; ++layout) {
    for (auto [rows, columns] :
         {std::pair(5, 7), {37, 20}, {6, 131}, {400, 3}}) {
      for (bool atEnd : {false, true}) {
        SCOPED_TRACE(
            formatv("layout {0}, {1}x{2}", layout, rows, columns).str());
        compare(program, jit, place, Matrix(rows, columns, layout, atEnd),
                Matrix(rows, columns, layout * 2, atEnd), atEnd);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Any, Layouts,
    testing::Combine(testing::Values("map", "sums", "layouts"),
                     testing::Values("native", "haswell", "cuda-sim")));

} // namespace
} // namespace pw

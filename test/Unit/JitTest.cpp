#include "lib/Driver/Jit.h"

#include <gtest/gtest.h>

using llvm::cantFail;

namespace pw {
namespace {

Program parse(llvm::StringRef text) {
  return cantFail(
      Program::parse(llvm::MemoryBuffer::getMemBufferCopy(text), ""));
}
Tensor literal(llvm::StringRef text) { return cantFail(parseLiteral(text, 0)); }

constexpr llvm::StringLiteral addInPlace = R"(
  func.func @main(%a: tensor<?xf32> {pw.inplace = 0}, %b: tensor<?xf32>) -> tensor<?xf32> {
    %sum = pw.add %a, %b : tensor<?xf32>
    return %sum : tensor<?xf32>
  })";

TEST(Jit, ANewSizeIsNoNewCompile) {
  Program program = parse(addInPlace);
  Jit jit(program, cantFail(CpuTarget::create("native")), {.usesCache = false});
  cantFail(jit.call({literal("100xf32=1"), literal("100xf32=2")}, {}));
  auto spent = jit.getCompileTime();
  std::vector<Tensor> results =
      cantFail(jit.call({literal("70001xf32=1"), literal("70001xf32=2")}, {}));
  EXPECT_EQ(getFloat(results[0], 70000), 3);
  EXPECT_EQ(jit.getCompileTime(), spent);
}

TEST(Jit, InPlaceUsesTheArgumentAndSparesTheOthers) {
  Program program = parse(addInPlace);
  Jit jit(program, cantFail(CpuTarget::create("native")), {.usesCache = false});
  Tensor a = literal("99xf32=1"), b = literal("99xf32=2");
  EXPECT_EQ(cantFail(jit.call({a, b}, {}))[0].buffer, a.buffer);
  EXPECT_EQ(getFloat(a, 98), 3);
  EXPECT_EQ(getFloat(b, 98), 2);
  Call call(jit, {});
  cantFail(call.prepare(getViews({a, b})));
  EXPECT_EQ(call.getScratchBytes(), 0U);
}

} // namespace
} // namespace pw

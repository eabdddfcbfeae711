// Mutates hand-written kernels, and gives them to every pass of the back ends.
// `--gtest_shuffle --gtest_repeat=N` draws other mutations each time.

#include "test/Fuzz/KernelPasses.h"
#include "test/Fuzz/Mutations.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/Signals.h"

#include <gtest/gtest.h>

using namespace llvm;
using namespace pw::fuzz;

namespace {

TEST(KernelPasses, GiveAResultOrADiagnostic) {
  auto file = MemoryBuffer::getFile(PW_KERNEL_SEEDS);
  ASSERT_TRUE(file);
  sys::PrintStackTraceOnErrorSignal("");
  EnablePrettyStackTrace();
  std::minstd_rand random(GTEST_FLAG_GET(shuffle)
                              ? testing::UnitTest::GetInstance()->random_seed()
                              : 1);
  for (StringRef seed : split((*file)->getBuffer(), "// -----")) {
    int passed = 0;
    for (int round = 0; round < 60; ++round) {
      std::string text = seed.str();
      for (int changes = round % 3; changes--;)
        text = mutateKernels(text, random);
      unsigned detour = round % 2 || round % 3 == 0 ? random() : 0;
      PrettyStackTraceFormat input("detour %u on\n%s", detour, text.c_str());
      Expected<int> done = runKernelPasses(text, detour);
      EXPECT_TRUE(!!done) << toString(done.takeError()) << "\n" << text;
      passed += done && text != seed ? *done : 0;
    }
    EXPECT_GT(passed, 0) << "no mutation got past the verifier:\n"
                         << seed.str();
  }
}

} // namespace

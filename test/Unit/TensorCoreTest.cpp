// Runs kernels that are known to be right on hardware, and then breaks them.

#include "lib/Driver/CodeGen.h"
#include "lib/Simulator/Block.h"
#include "lib/Simulator/Simulator.h"
#include "test/Unit/Inputs/Attention.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/SourceMgr.h"

#include <gtest/gtest.h>
#include <random>

using namespace llvm;

namespace pw {
namespace {

#define EXPECT_FAULT(message, fault)                                           \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, fault, message)

uint16_t toBfloat(double x) {
  return std::bit_cast<uint32_t>(static_cast<float>(x)) >> 16;
}
double fromBfloat(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

std::string replaceAll(StringRef text, StringRef old, StringRef with) {
  EXPECT_TRUE(text.contains(old)) << old.str();
  return join(split(text, old), with);
}

/// Runs kernels in LLVM IR that take one pointer.
class Simulated : public testing::Test {
protected:
  ~Simulated() override {
    for (int64_t address : buffers)
      memory->release(address);
  }

  template <typename T>
  T *allocate(size_t count) {
    return std::bit_cast<T *>(
        buffers.emplace_back(memory->allocate(count * sizeof(T))));
  }

  /// Returns the fault, if any.
  std::string launch(StringRef text, StringRef name, int64_t blocks,
                     int64_t threads, int64_t sharedBytes, void *argument) {
    cantFail(CpuTarget::create("native"));
    auto host = cantFail(orc::JITTargetMachineBuilder::detectHost());
    host.setCodeGenOptLevel(CodeGenOptLevel::None);
    std::unique_ptr<TargetMachine> machine =
        cantFail(host.createTargetMachine());
    auto context = std::make_unique<LLVMContext>();
    SMDiagnostic complaint;
    std::unique_ptr<Module> module =
        parseAssemblyString(text, complaint, *context);
    if (!module)
      return complaint.getMessage().str();
    for (Function &function : make_early_inc_range(*module))
      if (!function.isDeclaration() && function.getName() != name)
        function.eraseFromParent();
    if (Error error = simulator::instrument(*module, *machine, "image"))
      return toString(std::move(error));
    runPasses(*module, *machine,
              "coro-early,cgscc(coro-split),coro-cleanup,globaldce");

    auto jit = cantFail(orc::LLJITBuilder()
                            .setJITTargetMachineBuilder(host)
                            .setPlatformSetUp(orc::setUpInactivePlatform)
                            .create());
    orc::SymbolMap hooks;
    for (auto [symbol, hook] : simulator::getHooks())
      hooks[jit->mangleAndIntern(symbol)] =
          orc::ExecutorSymbolDef::fromPtr(hook, JITSymbolFlags::Exported);
    cantFail(jit->getMainJITDylib().define(orc::absoluteSymbols(hooks)));
    cantFail(jit->addIRModule({std::move(module), std::move(context)}));
    auto *image = cantFail(jit->lookup("image")).toPtr<simulator::Image *>();
    void *parameter = static_cast<void *>(&argument);
    return simulator::runBlocks(
        {*image->kernels, blocks, threads, 1, &parameter, sharedBytes}, *memory,
        clock);
  }

  std::unique_ptr<simulator::Memory> memory =
      std::make_unique<simulator::Memory>();
  simulator::Clock clock;
  std::vector<int64_t> buffers;
};

class Attention : public Simulated {
protected:
  static constexpr int length = 256, window = 150;

  /// As in Attention.cu, the narrow kernels cap and slope their scores.
  void prepare(int headWidth) {
    width = headWidth;
    problem = allocate<Problem>(1);
    Problem &p = *problem;
    p.length = length, p.window = window;
    p.scale = width == 64 ? 1 / 160.F : 0.0884F;
    for (auto *tensor : {&p.q, &p.k, &p.v, &p.g, &p.out, &p.dq, &p.dk, &p.dv})
      *tensor = allocate<uint16_t>(size_t{length} * width);
    p.logSum = allocate<float>(length), p.delta = allocate<float>(length);
    std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
    for (uint16_t *tensor : {p.q, p.k, p.v, p.g})
      std::generate_n(tensor, length * width, [&] {
        return toBfloat(std::uniform_real_distribution(-1.7, 1.7)(random));
      });
    out = dq = dk = dv = std::vector<double>(size_t{length} * width);
    for (int query : seq(length))
      addExactRow(query);
  }

  void addExactRow(int i) {
    const Problem &p = *problem;
    auto dot = [&](uint16_t *left, uint16_t *right, int j) {
      double sum = 0;
      for (int c : seq(width))
        sum +=
            fromBfloat(left[i * width + c]) * fromBfloat(right[j * width + c]);
      return sum;
    };
    auto add = [&](std::vector<double> &to, int row, double factor,
                   uint16_t *from, int other) {
      for (int c : seq(width))
        to[row * width + c] += factor * fromBfloat(from[other * width + c]);
    };
    auto keys = seq(std::max(i - window + 1, 0), i + 1);
    std::array<double, length> weight, slope;
    double sum = 0, delta = 0;
    for (int j : keys) {
      double score = dot(p.q, p.k, j) * p.scale, t = std::tanh(score);
      weight[j] = std::exp(width == 64 ? 20 * t - 0.001 * (i - j) : score);
      slope[j] = p.scale * (width == 64 ? 20 * (1 - t * t) : 1);
      sum += weight[j], delta += weight[j] * dot(p.g, p.v, j);
    }
    for (int j : keys) {
      double share = weight[j] / sum,
             pulled = share * (dot(p.g, p.v, j) - delta / sum) * slope[j];
      add(out, i, share, p.v, j), add(dv, j, share, p.g, i);
      add(dq, i, pulled, p.k, j), add(dk, j, pulled, p.q, i);
    }
  }

  std::string run(StringRef text, StringRef name, int rows, int stages) {
    int columns = width == 64 ? 32 : 64,
        kept = name.starts_with("forward") ? rows : 2 * rows;
    return launch(text, name, length / rows, int64_t{2} * rows,
                  int64_t{kept + 2 * stages * columns} * width * 2, problem);
  }

  /// Relative to the exact result's norm.
  static double getError(const uint16_t *got, ArrayRef<double> exact) {
    double off = 0, size = 0;
    for (auto [place, value] : enumerate(exact))
      off += std::pow(fromBfloat(got[place]) - value, 2), size += value * value;
    return std::sqrt(off / size);
  }

  void expectRightResults() {
    EXPECT_LT(getError(problem->out, out), 4e-3);
    EXPECT_LT(getError(problem->dq, dq), 4e-3);
    EXPECT_LT(getError(problem->dk, dk), 4e-3);
    EXPECT_LT(getError(problem->dv, dv), 4e-3);
  }

  /// The forward kernel's fault after a change to its text.
  std::string damage(StringRef old, StringRef with) {
    std::string fault = run(replaceAll(kernels, old, with),
                            width == 64 ? "forwardMma" : "forwardWgmma", 64, 2);
    return fault.empty() && !(getError(problem->out, out) < 0.1) ? "is wrong"
                                                                 : fault;
  }

  std::string kernels =
      (*MemoryBuffer::getFile(PW_ATTENTION_KERNELS))->getBuffer().str();
  int width = 0;
  Problem *problem = nullptr;
  std::vector<double> out, dq, dk, dv;
};

TEST_F(Attention, IsRightByMma) {
  prepare(64);
  for (StringRef name : {"forwardMma", "byQueriesMma", "byKeysMma"})
    ASSERT_EQ(run(kernels, name, 64, 2), "");
  expectRightResults();
}

TEST_F(Attention, IsRightByWgmma) {
  prepare(128);
  ASSERT_EQ(run(kernels, "forwardWgmma", 64, 2), "");
  ASSERT_EQ(run(kernels, "byQueriesWgmma", 128, 2), "");
  ASSERT_EQ(run(kernels, "byKeysWgmma", 64, 3), "");
  expectRightResults();
}

TEST_F(Attention, FailsWithAWrongLayout) {
  prepare(64);
  EXPECT_EQ(damage("x4.trans", "x4"), "is wrong");
  prepare(128);
  // These change the swizzle to 64 bytes, the stride between rows, and the
  // distance between panels.
  for (StringRef field : {"0x4000000000000000", "-0x2000000000", "-0x1000000"})
    EXPECT_NE(damage("128 * 1;", ("128 + " + field + ";").str()), "");
  EXPECT_FAULT(damage("128 * 1;", "136;"), "starts inside its swizzle");
  EXPECT_FAULT(damage("128 * 1;", "0x4000;"), "field that overflows");
  EXPECT_FAULT(damage("128 * 1;", "$64;"), "differs in its");
  EXPECT_FAULT(damage(", a, b, 0, ", ", a, b, 1, "), "is wrong");
}

TEST_F(Attention, FailsWithoutAWaitOrAFence) {
  StringRef barrier = "tail call void @llvm.nvvm.barrier.cta.sync.aligned.all(";
  for (int headWidth : {64, 128}) {
    prepare(headWidth);
    EXPECT_FAULT(damage("wait_group $0", "wait_group 1"),
                 "that a cp.async writes, with no wait between");
    EXPECT_FAULT(damage(barrier, ";"), "with no barrier between");
  }
  EXPECT_FAULT(damage("cp.async.commit_group;", ""), "with no wait between");
  EXPECT_FAULT(damage("fence.proxy.async.shared::cta;", ""),
               "no fence.proxy.async");
  EXPECT_FAULT(damage("wgmma.fence.sync.aligned;", ""), "has no wgmma.fence");
  EXPECT_FAULT(damage("wgmma.commit_group.sync.aligned;", ""),
               "not committed and waited for");
  EXPECT_FAULT(damage("wait_group.sync.aligned 0", "wait_group.sync.aligned 1"),
               "not committed and waited for");
  EXPECT_FAULT(
      damage("wgmma.commit_group", "mov.b32 $0, 0; wgmma.commit_group"),
      "uses a register of a wgmma");
}

/// One warp squares 16 rows of 12 halves, which it pads with zeros, and keeps 8
/// columns. The compiler writes such intrinsics where Attention.cu has
/// assembly.
constexpr StringLiteral intrinsics = R"(
  @tile = internal addrspace(3) global [512 x i8] undef, align 16
  define ptx_kernel void @square(ptr addrspace(1) %data) {
    %lane = call i32 @llvm.nvvm.read.ptx.sreg.laneid()
    %to = getelementptr [16 x i8], ptr addrspace(3) @tile, i32 %lane
    %from = getelementptr [16 x i8], ptr addrspace(1) %data, i32 %lane
    %isLeft = icmp ult i32 %lane, 16
    %bytes = select i1 %isLeft, i32 16, i32 8
    call void @llvm.nvvm.cp.async.cg.shared.global.16.s(ptr addrspace(3) %to, ptr addrspace(1) %from, i32 %bytes)
    call void @llvm.nvvm.cp.async.wait.all()
    call void @llvm.nvvm.bar.warp.sync(i32 -1)
    %a = call {i32, i32, i32, i32} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16.p3(ptr addrspace(3) %to)
    %b = call {i32, i32} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x2.trans.b16.p3(ptr addrspace(3) %to)
    %a0 = extractvalue {i32, i32, i32, i32} %a, 0
    %a1 = extractvalue {i32, i32, i32, i32} %a, 1
    %a2 = extractvalue {i32, i32, i32, i32} %a, 2
    %a3 = extractvalue {i32, i32, i32, i32} %a, 3
    %b0 = extractvalue {i32, i32} %b, 0
    %b1 = extractvalue {i32, i32} %b, 1
    %c = call {float, float, float, float} @llvm.nvvm.mma.m16n8k16.row.col.bf16(
        i32 %a0, i32 %a1, i32 %a2, i32 %a3, i32 %b0, i32 %b1, float 1.0, float 1.0, float 1.0, float 1.0)
    %c2 = extractvalue {float, float, float, float} %c, 2
    %c3 = extractvalue {float, float, float, float} %c, 3
    %pair = call <2 x bfloat> @llvm.nvvm.ff2bf16x2.rn(float %c3, float %c2)
    store <2 x bfloat> %pair, ptr addrspace(1) %from
    ret void
  })";

TEST_F(Simulated, RunsTheIntrinsicsOfTensorCores) {
  auto *data = allocate<uint16_t>(256);
  auto element = [](int row, int column) {
    return (row * 5 + column * 3) % 7 - 3;
  };
  for (int row : seq(16))
    for (int column : seq(16))
      data[column / 8 * 128 + row * 8 + column % 8] =
          toBfloat(element(row, column));
  ASSERT_EQ(launch(intrinsics, "square", 1, 32, 0, data), "");
  for (int lane : seq(32))
    for (int half : seq(2)) {
      int sum = 1;
      for (int term : seq(12))
        sum += element(8 + lane / 4, term) * element(term, lane % 4 * 2 + half);
      EXPECT_EQ(fromBfloat(data[8 * lane + half]), sum);
    }

  auto damage = [&](StringRef old, StringRef with, int threads = 32) {
    return launch(replaceAll(intrinsics, old, with), "square", 1, threads, 0,
                  data);
  };
  EXPECT_FAULT(damage("call void @llvm.nvvm.bar", ";"), "no barrier between");
  EXPECT_FAULT(damage("sync(i32 -1)", "sync(i32 1)"), "only some of its warp");
  EXPECT_FAULT(damage("i32 8", "i32 20"), "asks cp.async for 20 of 16 bytes");
  EXPECT_FAULT(damage("[512", "[496"), "out of bounds");
  EXPECT_FAULT(damage("@tile, i32 %lane", "@tile, i32 99999"),
               "past the end of shared memory");
  EXPECT_FAULT(damage("ret", "ret", 16), "that is not full");
  EXPECT_FAULT(
      damage("call void @llvm.nvvm.cp.async.wait.all()", "ret void\nnever:"),
      "ends with a cp.async");
  EXPECT_FAULT(damage("@llvm.nvvm.cp.async.wait.all", R"(asm "exit;", "")"),
               "does not know `exit`");
}

TEST_F(Simulated, ExchangesValuesInAWarp) {
  auto *data = allocate<int32_t>(32);
  auto expect = [&](StringRef statement, function_ref<int32_t(int)> exact) {
    ASSERT_EQ(launch(formatv(R"(
      define ptx_kernel void @exchange(ptr %data) {{
        %lane = call i32 @llvm.nvvm.read.ptx.sreg.laneid()
        %result = call i32 asm "{0};", "=r,r"(i32 %lane)
        %to = getelementptr i32, ptr %data, i32 %lane
        store i32 %result, ptr %to
        ret void
      })",
                             statement)
                         .str(),
                     "exchange", 1, 32, 0, data),
              "");
    for (int lane : seq(32))
      EXPECT_EQ(data[lane], exact(lane)) << statement.str();
  };
  expect("shfl.sync.up.b32 $0, $1, 2, 0, -1",
         [](int i) { return i < 2 ? i : i - 2; });
  expect("shfl.sync.down.b32 $0, $1, 2, 31, -1",
         [](int i) { return i > 29 ? i : i + 2; });
  expect("shfl.sync.idx.b32 $0, $1, 3, 0x181F, -1",
         [](int i) { return i / 8 * 8 + 3; });
  expect("vote.sync.ballot.b32 $0, $1, -1", [](int) { return ~1; });
  expect("and.b32 $0, $1, 16; match.any.sync.b32 $0, $0, -1",
         [](int i) { return 0xFFFF << (i & 16); });
  expect("redux.sync.add.s32 $0, $1, -1", [](int) { return 31 * 16; });
  expect("bar.red.popc.u32 $0, 0, $1", [](int) { return 31; });
  expect("prmt.b32 $0, $1, 128, 0x0C41",
         [](int i) { return i << 24 | 0xFF8000; });
}

} // namespace
} // namespace pw

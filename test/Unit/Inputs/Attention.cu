// Attention's forward and both loops of its backward, written by hand. These kernels gave right results on an H100, so they
// test the simulator. Here they take one head, and need none of CUDA's headers.
//
// A block keeps some rows of two tensors, and streams tiles of two others past them:
//   Forward    keeps q,     streams k, v      out += p·v
//   ByQueries  keeps q, g   streams k, v      dq  += ds·k
//   ByKeys     keeps k, v   streams q, g      dk  += dsᵀ·q, dv += pᵀ·g
//
// Both kinds of product leave a warp 16 rows. Register e of a thread holds row lane / 4 + 8 * (e / 2 % 2) and
// column 8 * (e / 4) + 2 * (lane % 4) + e % 2.

#include "Attention.h"

#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define UNROLL _Pragma("unroll")
#define INFINITY __builtin_inff()
#define fmaf __builtin_fmaf
#define fmaxf __builtin_fmaxf
#define log2f __nvvm_lg2_approx_f
#define min __builtin_elementwise_min
#define max __builtin_elementwise_max
#define __ldg(address) *(address)
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)
#define __shfl_xor_sync(lanes, x, distance) __nvvm_shfl_sync_bfly_f32(lanes, x, distance, 31)
#include <__clang_cuda_builtin_vars.h>

using bf16 = unsigned short;
using uint32_t = __UINT32_TYPE__;
using uint64_t = __UINT64_TYPE__;
using int64_t = __INT64_TYPE__;
using uintptr_t = __UINTPTR_TYPE__;
using pw::Problem;
enum Loop { Forward, ByQueries, ByKeys };
constexpr float log2e = 1.44269504f;

__device__ inline float ex2Approx(float x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
__device__ inline float tanhApprox(float x) { asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x; }
__device__ inline uint32_t pack(float low, float high) {
  uint32_t both;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}

/// The address of a row's 16-byte chunk. A tile is panels of 64 columns, swizzled by 128 bytes, and starts at a multiple of 1,024.
template <int Rows> __device__ uint32_t chunkAt(uint32_t tile, int row, int chunk) {
  return tile + chunk / 8 * Rows * 128 + row * 128 + (chunk % 8 ^ row % 8) * 16;
}
template <int Rows, int Width, int Threads> __device__ void copyTile(uint32_t tile, const bf16 *from) {
  constexpr int chunks = Width / 8;
  int row = threadIdx.x / chunks, chunk = threadIdx.x % chunks;
  uint32_t to = chunkAt<Rows>(tile, row, chunk);
  UNROLL for (int step = 0; step < Rows; step += Threads / chunks)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + step * 128), "l"(from + (row + step) * Width + chunk * 8));
}
__device__ inline void commitCopies() { asm volatile("cp.async.commit_group;"); }
template <int Pending, bool Group> __device__ void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  if (Group) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

// mma.sync, from sm_80 on.

template <bool Transposed> __device__ void loadMatrices(uint32_t (&r)[4], uint32_t at) {
  if (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at));
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at));
}
__device__ inline void mma(float *c, const uint32_t *a, const uint32_t *b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// wgmma, on sm_90a alone. Four warps take 64 rows, and a tile has 64 columns.
//
// A whole product, from its fence to its wait, is one statement, so nothing can touch its registers meanwhile. If anything
// does, ptxas runs the steps one at a time and only mentions it (C7514). A statement for each step was no faster.

__device__ inline uint64_t describe(uint32_t at, uint32_t panelBytes) {
  return (at & 0x3FFFF) >> 4 | uint64_t(panelBytes >> 4) << 16 | uint64_t(1024 >> 4) << 32 | uint64_t(1) << 62;
}
#define EIGHT(kind, c, i) kind(c[i]), kind(c[i + 1]), kind(c[i + 2]), kind(c[i + 3]), kind(c[i + 4]), kind(c[i + 5]), kind(c[i + 6]), kind(c[i + 7])
#define ALL(kind, c, i) EIGHT(kind, c, i), EIGHT(kind, c, i + 8), EIGHT(kind, c, i + 16), EIGHT(kind, c, i + 24)
#define LOW "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define HIGH ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define WGMMA(n) "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {"
#define PRODUCT(steps) "{.reg .b64 a, b; wgmma.fence.sync.aligned;" steps "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;}"

/// c = a·bᵀ, both in shared memory. A step of 16 terms moves 32 bytes along a panel; descriptors count in 16s.
#define STEP(panel, k, adds) \
  "add.s64 a, %32, " #panel " * %34 + 2 * " #k "; add.s64 b, %33, " #panel " * 512 + 2 * " #k ";" WGMMA(64) LOW "}, a, b, " #adds ", 1, 1, 0, 0;"
#define PANEL(panel) STEP(panel, 0, panel) STEP(panel, 1, 1) STEP(panel, 2, 1) STEP(panel, 3, 1)
template <int Rows, int Width> __device__ void wgmmaShared(float (&c)[32], uint64_t a, uint64_t b) {
  if constexpr (Width == 64) asm volatile(PRODUCT(PANEL(0)) : ALL("=f", c, 0) : "l"(a), "l"(b), "n"(Rows * 8) : "memory");
  else asm volatile(PRODUCT(PANEL(0) PANEL(1)) : ALL("=f", c, 0) : "l"(a), "l"(b), "n"(Rows * 8) : "memory");
}
/// c += a·b, with a in registers and b read transposed. A step moves 16 rows down.
#define NARROW(k, a) "add.s64 b, %48, 128 * " #k ";" WGMMA(64) LOW "}, {" a "}, b, 1, 1, 1, 1;"
#define WIDE(k, a) "add.s64 b, %80, 128 * " #k ";" WGMMA(128) LOW HIGH "}, {" a "}, b, 1, 1, 1, 1;"
template <int Width> __device__ void wgmmaRegisters(float (&c)[Width / 2], const uint32_t *a, uint64_t b) {
  if constexpr (Width == 64)
    asm volatile(PRODUCT(NARROW(0, "%32,%33,%34,%35") NARROW(1, "%36,%37,%38,%39") NARROW(2, "%40,%41,%42,%43") NARROW(3, "%44,%45,%46,%47"))
                 : ALL("+f", c, 0) : EIGHT("r", a, 0), EIGHT("r", a, 8), "l"(b) : "memory");
  else
    asm volatile(PRODUCT(WIDE(0, "%64,%65,%66,%67") WIDE(1, "%68,%69,%70,%71") WIDE(2, "%72,%73,%74,%75") WIDE(3, "%76,%77,%78,%79"))
                 : ALL("+f", c, 0), ALL("+f", c, 32) : EIGHT("r", a, 0), EIGHT("r", a, 8), "l"(b) : "memory");
}

/// middle = resident · streamedᵀ. A warp has Slabs times 16 of the resident tile's Rows.
template <bool Group, int Rows, int Columns, int Width, int Slabs>
__device__ void intoMiddle(float (&middle)[Slabs][Columns / 2], uint32_t resident, uint32_t streamed) {
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  if constexpr (Group) wgmmaShared<Rows, Width>(middle[0], describe(resident + warp / 4 * 64 * 128, 16), describe(streamed, 16));
  else UNROLL for (int k = 0; k < Width / 16; ++k) {
    uint32_t a[Slabs][4], b[4];
    UNROLL for (int s = 0; s < Slabs; ++s) {
      loadMatrices<false>(a[s], chunkAt<Rows>(resident, (warp * Slabs + s) * 16 + lane % 16, 2 * k + lane / 16));
      if (k == 0) UNROLL for (float &x : middle[s]) x = 0;
    }
    UNROLL for (int j = 0; j < Columns / 16; ++j) {
      loadMatrices<false>(b, chunkAt<Columns>(streamed, 16 * j + lane % 8 + lane / 16 * 8, 2 * k + lane / 8 % 2));
      UNROLL for (int s = 0; s < Slabs; ++s) mma(&middle[s][8 * j], a[s], b), mma(&middle[s][8 * j + 4], a[s], b + 2);
    }
  }
}
/// total += middle · streamed. Neighbouring registers of an accumulator, packed, are already the next left operand.
template <bool Group, int Columns, int Width, int Slabs>
__device__ void outOfMiddle(float (&total)[Slabs][Width / 2], uint32_t (&middle)[Slabs][Columns / 4], uint32_t streamed) {
  int lane = threadIdx.x % 32;
  if constexpr (Group) wgmmaRegisters<Width>(total[0], middle[0], describe(streamed, Columns * 128));
  else UNROLL for (int k = 0; k < Columns / 16; ++k) UNROLL for (int j = 0; j < Width / 16; ++j) {
    uint32_t b[4];
    loadMatrices<true>(b, chunkAt<Columns>(streamed, 16 * k + lane % 16, 2 * j + lane / 16));
    UNROLL for (int s = 0; s < Slabs; ++s) mma(&total[s][8 * j], &middle[s][4 * k], b), mma(&total[s][8 * j + 4], &middle[s][4 * k], b + 2);
  }
}

/// The score in units of log 2, and its slope by the product.
template <bool Capped> __device__ float score(float product, int back, int head, float scale, float &slope) {
  if (!Capped) return slope = scale, product * (scale * log2e);
  float t = tanhApprox(product * scale);
  slope = fmaf(t * t, -20 * scale, 20 * scale);
  return fmaf(t, 20 * log2e, back * (-0.001f * log2e * (head + 1)));
}
template <class F> __device__ float acrossRow(float x, F combine) {
  x = combine(x, __shfl_xor_sync(~0u, x, 1));
  return combine(x, __shfl_xor_sync(~0u, x, 2));
}
template <bool B> struct Flag { static constexpr bool value = B; };

template <Loop L, bool Group, bool Capped, int Width, int Warps, int Slabs, int Columns, int Stages>
__device__ __attribute__((always_inline)) void chain(Problem p) {
  constexpr int Rows = Warps * Slabs * 16, Threads = Warps * 32, keptBytes = Rows * Width * 2, tileBytes = Columns * Width * 2;
  extern __shared__ __align__(1024) char shared[];
  uint32_t kept = (uintptr_t)(__attribute__((address_space(3))) char *)shared, streamed = kept + (L == Forward ? 1 : 2) * keptBytes;
  int head = 0, top = Rows * (L == ByKeys ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
  int lane = threadIdx.x % 32, row0 = top + threadIdx.x / 32 * Slabs * 16 + lane / 4, column0 = lane % 4 * 2;
  int64_t base = int64_t(head) * p.length;
  // The tiles that the mask leaves.
  int first = (L == ByKeys ? top : max(top - p.window + 1, 0)) / Columns;
  int end = ((L == ByKeys ? min(top + Rows - 1 + p.window, p.length) : top + Rows) + Columns - 1) / Columns;

  auto fetchTile = [&](int tile) {
    uint32_t to = streamed + (tile - first) % Stages * 2 * tileBytes;
    if (tile < end) {
      copyTile<Columns, Width, Threads>(to, (L == ByKeys ? p.q : p.k) + (base + tile * Columns) * Width);
      copyTile<Columns, Width, Threads>(to + tileBytes, (L == ByKeys ? p.g : p.v) + (base + tile * Columns) * Width);
    }
    commitCopies();
  };
  copyTile<Rows, Width, Threads>(kept, (L == ByKeys ? p.k : p.q) + (base + top) * Width);
  if (L != Forward) copyTile<Rows, Width, Threads>(kept + keptBytes, (L == ByKeys ? p.v : p.g) + (base + top) * Width);
  UNROLL for (int stage = 0; stage < Stages - 1; ++stage) fetchTile(first + stage);

  // Forward: each row's maximum and sum so far. ByQueries: its logSum and delta.
  float total[Slabs][Width / 2] = {}, second[Slabs][Width / 2] = {}, peak[Slabs][2], sum[Slabs][2];
  UNROLL for (int s = 0; s < Slabs; ++s) UNROLL for (int h = 0; h < 2; ++h) {
    peak[s][h] = L == ByQueries ? p.logSum[base + row0 + 16 * s + 8 * h] : -1e30f;
    sum[s][h] = L == ByQueries ? p.delta[base + row0 + 16 * s + 8 * h] : 0;
  }

  for (int tile = first; tile < end; ++tile) {
    awaitCopies<Stages - 2, Group>();
    fetchTile(tile + Stages - 1);
    uint32_t one = streamed + (tile - first) % Stages * 2 * tileBytes, other = one + tileBytes;
    float middle[Slabs][Columns / 2], pulled[Slabs][Columns / 2];
    uint32_t packed[Slabs][Columns / 4], weights[Slabs][Columns / 4];
    intoMiddle<Group, Rows, Columns, Width, Slabs>(middle, kept, one);
    if (L != Forward) intoMiddle<Group, Rows, Columns, Width, Slabs>(pulled, kept + keptBytes, other);

    auto pointwise = [&](auto isMasked) {
      UNROLL for (int s = 0; s < Slabs; ++s) {
        float highest[2] = {peak[s][0], peak[s][1]};
        UNROLL for (int e = 0; e < Columns / 2; ++e) {
          int h = e / 2 % 2, column = tile * Columns + column0 + e / 4 * 8 + e % 2, back = row0 + 16 * s + 8 * h - column;
          if (L == ByKeys) back = -back;
          float slope, x = score<Capped>(middle[s][e], back, head, p.scale, slope);
          if (isMasked.value && unsigned(back) >= unsigned(p.window)) x = -INFINITY;
          if (L == Forward) {
            middle[s][e] = x, highest[h] = fmaxf(highest[h], x);
            continue;
          }
          middle[s][e] = ex2Approx(x - (L == ByKeys ? __ldg(p.logSum + base + column) : peak[s][h]));
          pulled[s][e] = middle[s][e] * (pulled[s][e] - (L == ByKeys ? __ldg(p.delta + base + column) : sum[s][h])) * slope;
        }
        if (L == Forward) {
          float shrink[2];
          UNROLL for (int h = 0; h < 2; ++h) {
            highest[h] = acrossRow(highest[h], [](float a, float b) { return fmaxf(a, b); });
            shrink[h] = ex2Approx(peak[s][h] - highest[h]), peak[s][h] = highest[h], sum[s][h] *= shrink[h];
          }
          UNROLL for (int e = 0; e < Columns / 2; ++e) sum[s][e / 2 % 2] += middle[s][e] = ex2Approx(middle[s][e] - highest[e / 2 % 2]);
          UNROLL for (int e = 0; e < Width / 2; ++e) total[s][e] *= shrink[e / 2 % 2];
        }
        UNROLL for (int e = 0; e < Columns / 4; ++e) {
          if (L != ByQueries) weights[s][e] = pack(middle[s][2 * e], middle[s][2 * e + 1]);
          if (L != Forward) packed[s][e] = pack(pulled[s][2 * e], pulled[s][2 * e + 1]);
        }
      }
    };
    int nearest = L == ByKeys ? tile * Columns - (top + Rows - 1) : top - (tile * Columns + Columns - 1);
    if (nearest < 0 || nearest + Rows + Columns - 2 >= p.window) pointwise(Flag<true>());
    else pointwise(Flag<false>());

    outOfMiddle<Group, Columns, Width, Slabs>(total, L == Forward ? weights : packed, L == Forward ? other : one);
    if (L == ByKeys) outOfMiddle<Group, Columns, Width, Slabs>(second, weights, other);
  }

  auto add = [](float a, float b) { return a + b; };
  UNROLL for (int s = 0; s < Slabs; ++s) UNROLL for (int h = 0; h < 2; ++h) {
    int64_t row = base + row0 + 16 * s + 8 * h, at = row * Width + column0;
    float whole = L == Forward ? acrossRow(sum[s][h], add) : 1, factor = 1 / whole, delta = 0;
    UNROLL for (int j = 0; j < Width / 8; ++j) {
      float a = total[s][4 * j + 2 * h] * factor, b = total[s][4 * j + 2 * h + 1] * factor;
      *(uint32_t *)((L == Forward ? p.out : L == ByQueries ? p.dq : p.dk) + at + 8 * j) = pack(a, b);
      if (L == ByKeys) *(uint32_t *)(p.dv + at + 8 * j) = pack(second[s][4 * j + 2 * h], second[s][4 * j + 2 * h + 1]);
      if (L == Forward) {
        uint32_t g = __ldg((const uint32_t *)(p.g + at + 8 * j));
        delta += a * __uint_as_float(g << 16) + b * __uint_as_float(g & 0xffff0000);
      }
    }
    if (L == Forward) {
      delta = acrossRow(delta, add);
      if (lane % 4 == 0) p.logSum[row] = peak[s][h] + log2f(whole), p.delta[row] = delta;
    }
  }
}

#define KERNEL(name, ...) extern "C" __attribute__((global)) void name(const Problem *p) { chain<__VA_ARGS__>(*p); }
KERNEL(forwardMma, Forward, false, true, 64, 4, 1, 32, 2)
KERNEL(byQueriesMma, ByQueries, false, true, 64, 4, 1, 32, 2)
KERNEL(byKeysMma, ByKeys, false, true, 64, 4, 1, 32, 2)
KERNEL(forwardWgmma, Forward, true, false, 128, 4, 1, 64, 2)
KERNEL(byQueriesWgmma, ByQueries, true, false, 128, 8, 1, 64, 2)
KERNEL(byKeysWgmma, ByKeys, true, false, 128, 4, 1, 64, 3)

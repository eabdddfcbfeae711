#include "lib/Simulator/Spelling.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace llvm;
using namespace llvm::Intrinsic;

namespace pw::simulator {
namespace {

/// Where no operands are written, they are the results and then the arguments.
// clang-format off
constexpr std::pair<ID, StringLiteral> intrinsics[] = {
    {trap, "trap"},
    {nvvm_barrier_cta_sync_aligned_all, "bar.sync"},
    {nvvm_barrier_cta_red_and_aligned_all, "bar.red.and.pred"},
    {nvvm_barrier_cta_red_or_aligned_all, "bar.red.or.pred"},
    {nvvm_barrier_cta_red_popc_aligned_all, "bar.red.popc.u32"},
    {nvvm_bar_warp_sync, "bar.warp.sync"},
    {nvvm_membar_cta, "membar.cta"},
    {nvvm_membar_gl, "membar.gl"},
    {nvvm_shfl_sync_bfly_f32, "shfl.sync.bfly.b32 $0, $2, $3, $4, $1"},
    {nvvm_shfl_sync_bfly_i32, "shfl.sync.bfly.b32 $0, $2, $3, $4, $1"},
    {nvvm_shfl_sync_down_f32, "shfl.sync.down.b32 $0, $2, $3, $4, $1"},
    {nvvm_shfl_sync_down_i32, "shfl.sync.down.b32 $0, $2, $3, $4, $1"},
    {nvvm_shfl_sync_idx_f32, "shfl.sync.idx.b32 $0, $2, $3, $4, $1"},
    {nvvm_shfl_sync_idx_i32, "shfl.sync.idx.b32 $0, $2, $3, $4, $1"},
    {nvvm_shfl_sync_up_f32, "shfl.sync.up.b32 $0, $2, $3, $4, $1"},
    {nvvm_shfl_sync_up_i32, "shfl.sync.up.b32 $0, $2, $3, $4, $1"},
    {nvvm_vote_all_sync, "vote.sync.all.pred $0, $2, $1"},
    {nvvm_vote_any_sync, "vote.sync.any.pred $0, $2, $1"},
    {nvvm_vote_ballot_sync, "vote.sync.ballot.b32 $0, $2, $1"},
    {nvvm_match_any_sync_i32, "match.any.sync.b32 $0, $2, $1"},
    {nvvm_match_any_sync_i64, "match.any.sync.b64 $0, $2, $1"},
    {nvvm_redux_sync_add, "redux.sync.add.s32"},
    {nvvm_redux_sync_and, "redux.sync.and.b32"},
    {nvvm_redux_sync_max, "redux.sync.max.s32"},
    {nvvm_redux_sync_min, "redux.sync.min.s32"},
    {nvvm_redux_sync_or, "redux.sync.or.b32"},
    {nvvm_redux_sync_umax, "redux.sync.max.u32"},
    {nvvm_redux_sync_umin, "redux.sync.min.u32"},
    {nvvm_prmt, "prmt.b32"},
    {nvvm_lg2_approx_f, "lg2.approx.f32"},
    {nvvm_lg2_approx_ftz_f, "lg2.approx.ftz.f32"},
    {nvvm_rcp_approx_ftz_d, "rcp.approx.ftz.f64"},
    {nvvm_rcp_approx_ftz_f, "rcp.approx.ftz.f32"},
    {nvvm_rsqrt_approx_f, "rsqrt.approx.f32"},
    {nvvm_rsqrt_approx_ftz_d, "rsqrt.approx.ftz.f64"},
    {nvvm_rsqrt_approx_ftz_f, "rsqrt.approx.ftz.f32"},
    {nvvm_sqrt_approx_f, "sqrt.approx.f32"},
    {nvvm_sqrt_approx_ftz_f, "sqrt.approx.ftz.f32"},
    {nvvm_f2bf16_rn, "cvt.rn.bf16.f32"},
    {nvvm_ff2bf16x2_rn, "cvt.rn.bf16x2.f32"},
    {nvvm_ff2f16x2_rn, "cvt.rn.f16x2.f32"},
    {nvvm_cp_async_ca_shared_global_4, "cp.async.ca.shared.global [$0], [$1], 4"},
    {nvvm_cp_async_ca_shared_global_4_s, "cp.async.ca.shared.global [$0], [$1], 4, $2"},
    {nvvm_cp_async_ca_shared_global_8, "cp.async.ca.shared.global [$0], [$1], 8"},
    {nvvm_cp_async_ca_shared_global_8_s, "cp.async.ca.shared.global [$0], [$1], 8, $2"},
    {nvvm_cp_async_ca_shared_global_16, "cp.async.ca.shared.global [$0], [$1], 16"},
    {nvvm_cp_async_ca_shared_global_16_s, "cp.async.ca.shared.global [$0], [$1], 16, $2"},
    {nvvm_cp_async_cg_shared_global_16, "cp.async.cg.shared.global [$0], [$1], 16"},
    {nvvm_cp_async_cg_shared_global_16_s, "cp.async.cg.shared.global [$0], [$1], 16, $2"},
    {nvvm_cp_async_commit_group, "cp.async.commit_group"},
    {nvvm_cp_async_wait_all, "cp.async.wait_all"},
    {nvvm_cp_async_wait_group, "cp.async.wait_group"},
    {nvvm_fence_proxy_async, "fence.proxy.async"},
    {nvvm_fence_proxy_async_shared_cta, "fence.proxy.async.shared::cta"},
    {nvvm_ldmatrix_sync_aligned_m8n8_x1_b16, "ldmatrix.sync.aligned.m8n8.x1.shared.b16"},
    {nvvm_ldmatrix_sync_aligned_m8n8_x1_trans_b16, "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16"},
    {nvvm_ldmatrix_sync_aligned_m8n8_x2_b16, "ldmatrix.sync.aligned.m8n8.x2.shared.b16"},
    {nvvm_ldmatrix_sync_aligned_m8n8_x2_trans_b16, "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16"},
    {nvvm_ldmatrix_sync_aligned_m8n8_x4_b16, "ldmatrix.sync.aligned.m8n8.x4.shared.b16"},
    {nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16, "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16"},
    {nvvm_mma_m16n8k16_row_col_bf16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"},
    {nvvm_mma_m16n8k16_row_col_f32_f32, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"}};
// clang-format on

/// Empty if there is none.
StringRef findText(const Instruction &instruction) {
  Type *type = instruction.getType();
  if (isa<FPTruncInst>(instruction) && type->isBFloatTy() &&
      instruction.getOperand(0)->getType()->isFloatTy())
    return "cvt.rn.bf16.f32";
  const auto *call = dyn_cast<IntrinsicInst>(&instruction);
  if (!call)
    return {};
  ID id = call->getIntrinsicID();
  if (type->isFloatTy()) {
    if (id == nvvm_ex2_approx || id == Intrinsic::exp2)
      return "ex2.approx.f32";
    if (id == nvvm_ex2_approx_ftz)
      return "ex2.approx.ftz.f32";
    if (id == Intrinsic::tanh && call->hasApproxFunc())
      return "tanh.approx.f32";
  }
  const auto *found =
      std::ranges::find(intrinsics, id, &std::pair<ID, StringLiteral>::first);
  return found == std::end(intrinsics) ? StringLiteral("") : found->second;
}

/// Writes the constants into the text, and gives an input that is tied to a
/// result that result's register.
Spelling spellAssembly(const InlineAsm &assembly, CallInst &call) {
  Spelling spelling;
  SmallVector<std::string> names;
  auto *argument = call.arg_begin();
  for (const InlineAsm::ConstraintInfo &constraint :
       assembly.ParseConstraints()) {
    if (constraint.Type == InlineAsm::isClobber)
      continue;
    Value *input =
        constraint.Type == InlineAsm::isInput ? (argument++)->get() : nullptr;
    StringRef code = constraint.Codes.front();
    size_t number = 0;
    if (auto *constant = dyn_cast_or_null<ConstantInt>(input);
        constant && (code == "n" || code == "i")) {
      names.push_back(itostr(constant->getSExtValue()));
      continue;
    }
    if (!to_integer(code, number)) {
      number = spelling.inputs.size();
      spelling.inputs.emplace_back();
    }
    spelling.inputs[number] = input;
    names.push_back("$" + utostr(number));
  }
  for (StringRef rest = assembly.getAsmString(); !rest.empty();) {
    auto [before, after] = rest.split('$');
    spelling.text += before;
    rest = after;
    bool hasBraces = rest.consume_front("{");
    if (size_t number = 0; !rest.consumeInteger(10, number))
      spelling.text += number < names.size() ? names[number] : "?";
    if (hasBraces)
      rest = rest.split('}').second;
  }
  return spelling;
}

} // namespace

std::optional<Spelling> spell(Instruction &instruction) {
  auto *call = dyn_cast<CallInst>(&instruction);
  if (call && call->isInlineAsm())
    return spellAssembly(*cast<InlineAsm>(call->getCalledOperand()), *call);
  StringRef text = findText(instruction);
  if (text.empty())
    return std::nullopt;
  Spelling spelling{text.str(), {}};
  Type *type = instruction.getType();
  spelling.inputs.resize(type->isStructTy() ? type->getStructNumElements()
                                            : !type->isVoidTy());
  append_range(spelling.inputs, call ? call->args() : instruction.operands());
  if (!text.contains('$'))
    for (size_t number : seq(spelling.inputs.size()))
      spelling.text += (number ? ", $" : " $") + utostr(number);
  return spelling;
}

} // namespace pw::simulator

// DEFINE: %{launches} = pw-opt %s --pw-describe-target=name=h100 --pw-to-linalg --pw-fuse --pw-expand-math \
// DEFINE:   --pw-gpu-schedule --pw-gpu-distribute --pw-plan-scratch
// RUN: %{launches} --pw-gpu-outline | FileCheck %s --check-prefix OUTLINE
// RUN: %{launches} --pw-gpu-outline --pw-gpu-to-nvvm | FileCheck %s --implicit-check-not __nv_
// RUN: pw-opt %s --pw-gpu-pipeline | pw-opt | FileCheck %s --implicit-check-not func.func

// OUTLINE: gpu.module @pw.kernels
// OUTLINE: func.func private @pw.reduce_angle
// OUTLINE: gpu.func @kernel0
// OUTLINE: func.func @known
// OUTLINE: call @pwrt_launch

// Only known sizes can prove that 32 bits are enough.
// CHECK-LABEL: llvm.func @kernel0(
// CHECK-SAME: !llvm.ptr<1>
// CHECK: llvm.getelementptr {{.*}} (!llvm.ptr, i32)
// CHECK: llvm.intr.sqrt
func.func @known(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %root = pw.sqrt %x : tensor<4096xf32>
  %y = pw.sin %root : tensor<4096xf32>
  return %y : tensor<4096xf32>
}

// CHECK-LABEL: llvm.func @kernel1(
// CHECK-SAME: nvvm.maxntid = array<i32: 256>
// CHECK: llvm.getelementptr {{.*}} (!llvm.ptr, i64)
func.func @unknown(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = pw.neg %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

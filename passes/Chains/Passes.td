include "mlir/Pass/PassBase.td"

def FormChainsPass : Pass<"pw-form-chains", "::mlir::func::FuncOp"> {
  let summary = "Keeps the large tensors between products with narrow sides on a GPU's chip";
  let description = [{
    Each reduction or product of such a tensor becomes a total of a `kernel.chain`, which
    computes its terms tile by tile. Totals along the same axis share a chain, unless one
    needs another's result. A sum of exponentials need not wait for their maximum. With
    `map` for a pointwise `linalg.generic`,

    ```mlir
    %s = linalg.matmul ins(%q, %k) -> tensor<4096x4096xf32>
    %p = map exp(%s)
    %y = linalg.matmul ins(%p, %v) -> tensor<4096x64xf32>
    ```
    becomes
    ```mlir
    %y = kernel.chain [1, 4096, 4096, 64] inputs(%q, %k, %v) {
      %s = kernel.tile_dot …
      %p = kernel.math exp(%s)
      %o = kernel.tile_product %p, …
      kernel.chain_yield %o
    }
    ```
    The pass does nothing for a CPU.
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::pw::kernel::KernelDialect"];
}

def MarkMasksPass : Pass<"pw-mark-masks", "::mlir::func::FuncOp"> {
  let summary = "Marks the conditions that let a chain on buffers skip tiles";
  let description = [{
    For a condition that does not follow from indices, a new kernel finds the
    first and the last column that it leaves in each row.

    ```mlir
    %x = arith.select %causal, %s, %minusInfinity
    %sum = kernel.tile_reduce add exp(%x)
    ```
    becomes
    ```mlir
    %mask = kernel.tile_mask %causal between %causal, %causal
    %x = arith.select %mask, %s, %minusInfinity
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def RelaxChainsPass : Pass<"pw-relax-chains", "::mlir::func::FuncOp"> {
  let summary = "Uses FMAs and approximate functions in the middle of a chain on halves";
  let description = [{
    ```mlir
    %e = kernel.math exp(%x * 0.125)
    ```
    becomes
    ```mlir
    %e = kernel.approx "ex2"(%x * 0.18033688)
    ```
  }];
  let dependentDialects = ["::mlir::math::MathDialect"];
}

def LowerChainsPass : Pass<"pw-lower-chains", "::mlir::func::FuncOp"> {
  let summary = "Replaces each kernel.chain with a launch whose blocks multiply on tensor cores";
  let description = [{
    ```mlir
    kernel.chain [8, 1, 4096, 4096, 64] { … }
    ```
    becomes
    ```mlir
    gpu.launch blocks(%c512, …) threads(%c128, …) {
      scf.for %tile = %first to %end { nvvm.cp.async.shared.global …  nvvm.ldmatrix …  nvvm.mma.sync … }
    }
    ```
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect", "::mlir::gpu::GPUDialect",
    "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

include "mlir/Pass/PassBase.td"

def UnrollShortSidesPass : Pass<"pw-unroll-short-sides", "::mlir::func::FuncOp"> {
  let summary = "On a GPU, unrolls the short axes of large tensors that are computed from small ones";
  let description = [{
    Products and reductions along those axes become pointwise ops or plain sums, so
    a whole chain fuses. With `map` for a pointwise `linalg.generic`,

    ```mlir
    %k = map exp(%x[i] - %y[j]) : tensor<4096x4096xf32>
    %z = linalg.matmul ins(%k, %v) -> tensor<4096x4xf32>
    ```

    becomes

    ```mlir
    %v0 = tensor.extract_slice %v[0, 0] [4096, 1] [1, 1]
    %terms0 = map mul(%k, %v0) : tensor<4096x4096xf32>
    %z0 = sum %terms0 : tensor<4096xf32>
    …
    %z = tensor.concat dim(1) %z0, %z1, %z2, %z3
    ```
  }];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect",
    "::pw::kernel::KernelDialect"
  ];
}

def CutBlocksPass : Pass<"pw-cut-blocks", "::mlir::func::FuncOp"> {
  let summary = "Runs a chain of products or loops block by block, so that its middle stays in cache";
  let description = [{
    The blocks lie along an axis that the chain's large tensors share. A sum over
    that axis becomes a partial sum for each block, and what needs the whole sum
    runs in a later loop, which computes the large tensors again. A recurrence
    takes each block of its state through all steps, forward and backward. With
    `map` for a pointwise `linalg.generic`,

    ```mlir
    %s = linalg.matmul ins(%q, %k) -> tensor<4096x4096xf32>
    %p = map exp(%s)
    %y = linalg.matmul ins(%p, %v) -> tensor<4096x8xf32>
    ```

    becomes

    ```mlir
    %taken, %y = kernel.loop %c256 dims [0] independent {
    ^bb0(%block: index):
      %rows = tensor.extract_slice %q[%start, 0] [16, 8] [1, 1]
      %s = linalg.matmul ins(%rows, %k) -> tensor<16x4096xf32>
      %p = map exp(%s)
      %part = linalg.matmul ins(%p, %v) -> tensor<16x8xf32>
      kernel.next %part : tensor<16x8xf32>
    }
    ```

    Where a mask makes the ends of a block's rows count for nothing, its products
    and sums run over the rest alone.
  }];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect", "::pw::kernel::KernelDialect"
  ];
}

/* Has cuBLAS's symbols, so that a test can see where pw finds it. */

int cublasCreate_v2, cublasSetStream_v2, cublasSetWorkspace_v2, cublasSetMathMode,
    cublasGemmStridedBatchedEx_64;

include "mlir/Pass/PassBase.td"

def OverlapStepsPass : Pass<"pw-cpu-overlap-steps", "::mlir::func::FuncOp"> {
  let summary = "Lets a loop over blocks use the cores that the loops around it leave idle";
  let description = [{
    The steps take turns in the kernels that touch the loop's totals.
    ```mlir
    kernel.loop %c8 independent {
      kernel.loop %c32 ordered {
        kernel.fused … { kernel.store %p, %tile[…] }
        kernel.fused … { %old = kernel.load %total[…] … kernel.store %new, %total[…] }
    ```
    becomes
    ```mlir
    kernel.loop %c8 independent {
      kernel.loop %c32 ordered attributes {kernel.level = #kernel.level<block>} {
        kernel.fused … { kernel.store %p, %tile[…] }
        kernel.begin_turn 0
        kernel.fused … { %old = kernel.load %total[…] … kernel.store %new, %total[…] }
        kernel.end_turn 0
    ```
  }];
}

def UnrollShortAxesPass : Pass<"pw-cpu-unroll-short-axes", "::mlir::func::FuncOp"> {
  let summary = "Unrolls a short last axis, so that vectors run along the one before it";
  let description = [{
    A kernel that has a schedule keeps its axes.

    ```mlir
    kernel.fused [1000, 2] {
      %x = kernel.load %in[0] [2, 1]
      %sum = kernel.reduce add %x over [1] per [0]
    ```
    becomes
    ```mlir
    kernel.fused [1000] {
      %x0 = kernel.load %in[0] [2]
      %x1 = kernel.load %in[1] [2]
      %sum = arith.addf %x0, %x1
    ```
  }];
}

def UnrollShortTablesPass : Pass<"pw-cpu-unroll-short-tables", "::mlir::func::FuncOp"> {
  let summary = "Turns gathers from a table of a few places into selects, and scatters into reductions";
  let description = [{
    The table may have as many places as a vector has lanes. A kernel after this one adds the totals to the table.

    ```mlir
    kernel.fused [5000] {
      %i = kernel.guard %index below %c2
      %x = kernel.gather %table[0] [0] at %i
    ```
    becomes
    ```mlir
      %first = kernel.load %table[0] [0]
      %second = kernel.load %table[1] [0]
      %is1 = arith.cmpi eq, %i, %c1
      %x = arith.select %is1, %second, %first
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def SplitProductsPass : Pass<"pw-cpu-split-products", "::mlir::func::FuncOp"> {
  let summary = "Cuts the long sums of a product with few tiles into parts, which threads can share";
  let description = [{
    ```mlir
    kernel.fused [32, 32] { %y = kernel.dot %a, %b length %c1024 }
    ```
    becomes
    ```mlir
    kernel.fused [2, 32, 32] { %part = kernel.dot %a, %b length %c512 }
    kernel.fused [32, 32] { %y = arith.addf %part0, %part1 }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def SchedulePass : Pass<"pw-cpu-schedule", "::mlir::func::FuncOp"> {
  let summary = "Decides each kernel's row, tile, jam and lanes";
  let description = [{
    What a kernel's schedule has already is kept. The passes that follow carry
    the schedule out; run alone, each decides its own part by the same rules.

    ```mlir
    kernel.fused [4096, 64] { … kernel.reduce add %x over [1] per [0] … }
    ```
    gets
    ```mlir
    #kernel.schedule<row = [1], tile = [256, 0], jam = [4, 1], lanes = 16>
    ```
  }];
}

def TilePass : Pass<"pw-cpu-tile", "::mlir::ModuleOp"> {
  let summary = "Cuts kernels into chunks for threads, each with partial sums of its own";
  let description = [{
    Chunks depend on the shapes alone, and a second kernel merges their partial
    sums in order, so no result depends on the number of threads.

    ```mlir
    kernel.fused [128, 1024] {    // tile = [16, 0]
      %sum = kernel.reduce add %x over [0] per [1]
    ```
    becomes
    ```mlir
    kernel.parallel %c8 work %work {
      kernel.fused [1024] { kernel.store %zero, %partials[%own] [1] }
      kernel.fused [16, 1024] { kernel.accumulate add %x over [0], %partials[%own] [0, 1] }
    }
    kernel.parallel … { kernel.fused [8, 1024] { %sum = kernel.reduce add %partial over [0] per [1] } }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def JamRowsPass : Pass<"pw-cpu-jam-rows", "::mlir::func::FuncOp"> {
  let summary = "Runs several rows of a chunk side by side";
  let description = [{
    Rows that are left over get a kernel of their own.

    ```mlir
    kernel.fused [32, 64] {    // jam = [2, 1]
      %x = kernel.load %in[0] [64, 1]
    ```
    becomes
    ```mlir
    kernel.fused [16, 64] {
      %x0 = kernel.load %in[0] [128, 1]
      %x1 = kernel.load %in[64] [128, 1]
    ```
  }];
}

def StageRowsPass : Pass<"pw-cpu-stage-rows", "::mlir::func::FuncOp"> {
  let summary = "Orders a kernel into sweeps over its row, with what is costly kept between them";
  let description = [{
    A very long body is cut into sweeps too, which keeps compile time linear.

    ```mlir
    %e = kernel.math exp(%x)
    %sum = kernel.reduce add %e over [1] per [0]
    %y = arith.divf %e, %sum
    ```
    becomes
    ```mlir
    %sum = kernel.sweep [1] (add) {
      %e = kernel.math exp(%x)
      kernel.store %e, %kept[0] [0, 1]
      kernel.yield %e
    }
    kernel.sweep [1] () {
      %e = kernel.load %kept[0] [0, 1]
      %y = arith.divf %e, %sum
    }
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def VectorizePass : Pass<"pw-cpu-vectorize", "::mlir::func::FuncOp"> {
  let summary = "Turns kernels into loops of interleaved vectors, with a masked tail";
  let description = [{
    Each op lands in the outermost loop that it can be in.

    ```mlir
    kernel.fused [8, 70] {
      %x = kernel.load %in[0] [70, 1]
      %scale = kernel.load %scales[0] [1, 0]
    ```
    becomes
    ```mlir
    scf.for %row = 0 to 8 {
      %scale = memref.load %scales[%row]
      scf.for %i = 0 to 64 step 64 { vector.load … four times … }
      scf.for %i = 64 to 70 step 16 { vector.maskedload … }
    ```
  }];
  let dependentDialects = [
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def SplitFunctionsPass : Pass<"pw-cpu-split-functions", "::mlir::ModuleOp"> {
  let summary = "Cuts a very long function into parts, which keeps LLVM's time linear";
  let description = [{
    Each large loop, and each stretch of straight-line code, becomes a function.
    Constants are repeated, and other values go through the stack. So

    ```mlir
    %a = arith.mulf %x, %x : f32
    scf.for %i = %c0 to %c64 step %c8 { ... %a ... }
    scf.for %i = %c0 to %c64 step %c8 { ... %a ... }
    ```

    becomes

    ```mlir
    %tape = memref.alloca(%c1) : memref<?xf32>
    call @f.part0(%x, %tape_address) : (f32, index) -> ()  // stores %a, then loops
    call @f.part1(%tape_address) : (index) -> ()           // loads %a, then loops
    ```
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::pw::kernel::KernelDialect"];
  let options = [Option<"maxOps", "max-ops", "int64_t", "4000", "The most ops in a function that stays whole">];
}

def MergeFunctionsPass : Pass<"pw-cpu-merge-functions", "::mlir::ModuleOp"> {
  let summary = "Keeps one of the private functions that are alike";
  let description = [{
    Functions that are only called may differ in their constants, which the one
    that stays then reads from a table. So

    ```mlir
    call @add_3(%x) : (f32) -> f32
    call @add_5(%x) : (f32) -> f32
    ```

    becomes

    ```mlir
    memref.global "private" constant @add_3.numbers : memref<2xi64> = ...
    call @add_3(%x, %c0) : (f32, index) -> f32
    call @add_3(%x, %c1) : (f32, index) -> f32
    ```
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect", "::mlir::vector::VectorDialect"
  ];
}

def LowerGuardsPass : Pass<"pw-cpu-lower-guards", "::mlir::ModuleOp"> {
  let summary = "Checks indices with one comparison, and leaves the rest to a rare call";
  let description = [{
    ```mlir
    %j = kernel.guard %i below %n in %frame, "index {} of {}" : vector<8xi64>
    ```
    becomes
    ```mlir
    %odd = arith.cmpi uge, %i, %sizes    // negative, or too large
    %j = scf.if %any { func.call @pw.mend_indices.x8(%i, %n, %frame, %message) } else { %i }
    ```
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def LowerVectorsPass : Pass<"pw-cpu-lower-vectors", "::mlir::ModuleOp"> {
  let summary = "Lowers rare branches and the ops that need a target's own instructions";
  let description = [{
    ```mlir
    %y = kernel.rarely %odd @slow(%x) else %usual : vector<8xf32>
    ```
    becomes
    ```mlir
    %any = vector.reduction <or>, %odd
    %y = scf.if %any { func.call @slow.x8(%odd, %x, %usual) } else { %usual }
    ```
    `kernel.avx512` becomes intrinsics at the width of a register, and on x86
    `arith.maximumf` and `arith.minimumf` become its own max and min, and a
    vector's quotient gets a fence.
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
  let options = [Option<"isX86", "x86", "bool", "true", "The target's max and min ignore NaN and -0">];
}

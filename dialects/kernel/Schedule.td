// The decisions about how a kernel runs.

include "dialects/kernel/Base.td"

def Kernel_SplitAttr : AttrDef<Kernel_Dialect, "Split"> {
  let mnemonic = "split";
  let summary = "How some axes of a kernel are divided among a GPU's blocks, threads and registers";
  let description = [{
    The points of `axes` are numbered in row-major order. The counts are the
    radices of that number's digits, from the highest to the lowest:

    | Count | Meaning |
    |---|---|
    | `blocks` | The blocks of the grid |
    | `iterations` | The iterations of a loop in each thread |
    | `vectors` | The vectors that a thread has in registers at once |
    | `threads` | The threads of a block |
    | `lanes` | The neighbouring elements in a vector |

    So with `<axes = [1], blocks = 1, vectors = 2, threads = 32, lanes = 4>`, thread
    3 has the columns 12 to 15 and 140 to 143. A count that is left out is 1, except that
    `blocks` is then still to be computed. `blocks`, `iterations` and `threads` may be `?`.
  }];
  let parameters = (ins
    "::mlir::DenseI64ArrayAttr":$axes,
    OptionalParameter<"std::optional<int64_t>">:$blocks,
    OptionalParameter<"std::optional<int64_t>">:$iterations,
    OptionalParameter<"std::optional<int64_t>">:$vectors,
    OptionalParameter<"std::optional<int64_t>">:$threads,
    OptionalParameter<"std::optional<int64_t>">:$lanes);
  let assemblyFormat = [{
    `<` struct($axes, custom<Count>($blocks), custom<Count>($iterations), $vectors, custom<Count>($threads), $lanes) `>`
  }];
  let genVerifyDecl = 1;
}

def Kernel_ScheduleAttr : AttrDef<Kernel_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a kernel is to run";
  let description = [{
    A target's analysis decides what is left out, and its passes carry it out.

    ```mlir
    kernel.fused [4096, 64] attributes {
      kernel.schedule = #kernel.schedule<row = [1], tile = [256, 0], jam = [4, 1], lanes = 16>
    } { … }
    ```

    | Part | Meaning |
    |---|---|
    | `row` | The axes that one thread, or some threads of one GPU block, have whole |
    | `tile` | CPU: a chunk's extent on each axis; 0 for all of it, `?` for an operand |
    | `jam` | CPU: how many positions of each axis run side by side |
    | `lanes` | The elements of a vector |
    | `vectors` | How many vectors a thread works on at a time |
    | `held` | GPU: whether a row stays in registers, or is read for each stage |
    | `shared` | GPU: a row that is not held waits in shared memory, which has room for this many elements. Any further ones are read again |
    | `skewed` | GPU: vectors start where they would be aligned in a contiguous tensor of the kernel's shape, so the last axis may start inside one |
    | `prefetch` | GPU: a thread asks for its next row before it has finished one |
    | `resident` | GPU: the blocks that must fit on a multiprocessor together |
    | `layout` | GPU: a `#kernel.split` for each group of axes. It takes the place of `lanes` and `vectors` |

    The grid is the product of the layout's `blocks`, and a block is that of its `threads`.
    A value has the kernel's layout on the axes along which it varies, and is the same in all
    blocks, threads and registers that differ only on the others.
  }];
  let parameters = (ins
    OptionalParameter<"::mlir::DenseI64ArrayAttr">:$row,
    OptionalParameter<"::mlir::DenseI64ArrayAttr">:$tile,
    OptionalParameter<"::mlir::DenseI64ArrayAttr">:$jam,
    OptionalParameter<"std::optional<int64_t>">:$lanes,
    OptionalParameter<"std::optional<int64_t>">:$vectors,
    OptionalParameter<"::mlir::BoolAttr">:$held,
    OptionalParameter<"std::optional<int64_t>">:$shared,
    OptionalParameter<"::mlir::BoolAttr">:$skewed,
    OptionalParameter<"::mlir::BoolAttr">:$prefetch,
    OptionalParameter<"std::optional<int64_t>">:$resident,
    OptionalArrayRefParameter<"SplitAttr">:$layout);
  let assemblyFormat = [{
    `<` struct($row, custom<Tile>($tile), $jam, $lanes, $vectors, $held, $shared, $skewed, $prefetch, $resident,
               custom<Layout>($layout)) `>`
  }];
  let genVerifyDecl = 1;
}

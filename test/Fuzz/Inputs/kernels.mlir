func.func @softmax(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [32, 64] {
    %x = kernel.load %in[0] [64, 1] : memref<?xf32>
    %top = kernel.reduce max %x over [1] per [0] : f32
    %d = arith.subf %x, %top : f32
    %e = kernel.math exp(%d) : (f32) -> f32
    %sum = kernel.reduce add %e over [1] per [0] : f32
    %y = arith.divf %e, %sum : f32
    kernel.store %y, %out[0] [64, 1] : memref<?xf32>
  }
  return
}
// -----
func.func @in_place(%io: memref<?xf32>, %rows: memref<?xf32>, %columns: memref<?xf32>, %n: index) {
  kernel.fused [100, %n] {
    %x = kernel.load %io[0] [%n, 1] : memref<?xf32>
    %sum = kernel.reduce add %x over [1] per [0] : f32
    %y = arith.mulf %x, %sum : f32
    %down = kernel.reduce add %y over [0] per [1] : f32
    kernel.store %sum, %rows[0] [1, 0] : memref<?xf32>
    kernel.store %down, %columns[0] [0, 1] : memref<?xf32>
    kernel.store %y, %io[0] [%n, 1] : memref<?xf32>
  }
  return
}
// -----
func.func @crossed(%in: memref<?xi64>, %a: memref<?xi64>, %b: memref<?xi64>, %n: index) {
  kernel.fused [100, 50, 3] {
    %x = kernel.load %in[0] [150, 3, 1] : memref<?xi64>
    %i = kernel.index[5] [0, 2, 1]
    %v = arith.addi %x, %i : i64
    %down = kernel.reduce add %v over [0] per [1, 2] : i64
    %across = kernel.reduce min %v over [1, 2] per [0] : i64
    kernel.store %down, %a[0] [0, 3, 1] : memref<?xi64>
    kernel.store %across, %b[0] [1, 0, 0] : memref<?xi64>
  }
  return
}
// -----
func.func @product(%a: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  %c240 = arith.constant 240 : index
  kernel.fused [2, %n, 240] {
    %row = kernel.fiber %a[0] [7, 240, 0] step %c1 : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %a[0] [0, 0, 1] step %c240 : memref<?xf32> -> tensor<?xf32>
    %dot = kernel.dot %row, %column length %c240 : tensor<?xf32>, tensor<?xf32> -> f32
    %sum = kernel.reduce add %dot over [0, 1] per [2] : f32
    kernel.store %sum, %out[0] [0, 0, 1] : memref<?xf32>
  }
  return
}
// -----
func.func @by_hand(%in: memref<?xf64>, %out: memref<?xf64>, %n: index) {
  kernel.fused [64, 33, 20] tile(%n) attributes {kernel.schedule = #kernel.schedule<
      row = [2],
      tile = [?, 7, 0],
      jam = [1, 2, 1],
      lanes = 4,
      vectors = 2,
      held = true>} {
    %x = kernel.load %in[0] [1, 64, 2112] : memref<?xf64>
    %sum = kernel.reduce add %x over [2] per [0, 1] : f64
    kernel.store %sum, %out[0] [33, 1, 0] : memref<?xf64>
  }
  return
}
// -----
func.func @temporary(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) -> index {
  %c2 = arith.constant 2 : index
  %twice = arith.muli %n, %c2 : index
  %fits = arith.cmpi sle, %c2, %n : index
  kernel.require %fits, "{} is too small"(%n)
  %t = memref.alloc(%twice) : memref<?xf32>
  kernel.fused [%n] {
    %x = kernel.load %in[0] [2] : memref<?xf32>
    %y = kernel.load %in[1] [2] : memref<?xf32>
    %s = kernel.math sin(%x) : (f32) -> f32
    kernel.store %s, %t[1] [2] : memref<?xf32>
    kernel.store %y, %t[0] [2] : memref<?xf32>
  }
  kernel.fused [] {
    %x = kernel.load %t[1] [] : memref<?xf32>
    kernel.store %x, %out[0] [] : memref<?xf32>
  }
  return %twice : index
}
// -----
func.func @staged(%in: memref<?xf32>, %out: memref<?xf64>, %n: index, %large: i1) {
  %c64 = arith.constant 64 : index
  kernel.parallel %n work %n {
  ^bb0(%chunk: index, %thread: index):
    %kept = memref.alloc(%c64) : memref<?xf32>
    kernel.fused [5, 64] streaming %large {
      %sum = kernel.sweep [1] (add) {
        %x = kernel.load %in[%chunk] [64, 1] : memref<?xf32>
        kernel.store %x, %kept[0] [0, 1] : memref<?xf32>
        kernel.yield %x : f32
      } : f32
      kernel.sweep [1] () {
        %x = kernel.load %kept[0] [0, 1] : memref<?xf32>
        %y = arith.divf %x, %sum : f32
        kernel.accumulate add %y over [0], %out[0] [0, 1] : f32, memref<?xf64>
        kernel.yield
      }
      kernel.accumulate add %sum over [0], %out[64] [0, 0] : f32, memref<?xf64>
    }
  }
  return
}
// -----
func.func @indexed(%ids: memref<?xi64>, %table: memref<?xf32>, %sums: memref<?xf64>, %n: index) {
  %frame = kernel.frame
  kernel.fused [5000, 3] {
    %i = kernel.load %ids[0] [1, 0] : memref<?xi64>
    %at = kernel.guard %i below %n in %frame, "{} of {}" : i64
    %x = kernel.gather %table[0] [0, 1] at %at : memref<?xf32>
    %y = kernel.running add %x scaled %x along 1 : f32
    kernel.scatter add %y over [0], %sums[0] [0, 1] at %at of %n : f32, memref<?xf64>
  }
  return
}
// -----
func.func @long_sum(%in: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  kernel.fused [1000000] {
    %x = kernel.load %in[0] [1] : memref<?xf32>
    %y = kernel.running add %x along 0 : f32
    kernel.store %y, %out[0] [1] : memref<?xf32>
  }
  return
}
// -----
func.func @long_product(%a: memref<?xf32>, %out: memref<?xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  %terms = arith.constant 100000 : index
  kernel.fused [16, 16] {
    %row = kernel.fiber %a[0] [100000, 0] step %c1 : memref<?xf32> -> tensor<?xf32>
    %column = kernel.fiber %a[0] [0, 100000] step %c1 : memref<?xf32> -> tensor<?xf32>
    %dot = kernel.dot %row, %column length %terms : tensor<?xf32>, tensor<?xf32> -> f32
    kernel.store %dot, %out[0] [16, 1] : memref<?xf32>
  }
  return
}
// -----
func.func @stepping(%in: memref<?xf32>, %state: memref<?xf32>, %flag: memref<?xi8>, %n: index) {
  %c64 = arith.constant 64 : index
  %taken = kernel.loop %n while %flag : memref<?xi8> {
  ^bb0(%step: index):
    %at = arith.muli %step, %c64 : index
    %t = memref.alloc(%c64) : memref<?xf32>
    kernel.fused [64] {
      %x = kernel.load %in[%at] [1] : memref<?xf32>
      %h = kernel.load %state[0] [1] : memref<?xf32>
      %y = arith.addf %x, %h : f32
      kernel.store %y, %t[0] [1] : memref<?xf32>
    }
    %inner = kernel.loop %c64 independent {
    ^bb0(%place: index):
      kernel.fused [] {
        %y = kernel.load %t[%place] [] : memref<?xf32>
        kernel.store %y, %state[%place] [] : memref<?xf32>
      }
      kernel.next
    }
    kernel.next
  }
  return
}

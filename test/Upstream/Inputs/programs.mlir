// Broadcast, transposed and scalar operands, and positions.
func.func @main(%x: tensor<?x4xf32>, %row: tensor<1x4xf32>, %t: tensor<4x?xf32>, %s: tensor<f32>) -> (tensor<4x?xf32>, tensor<?x4xf32>) {
  %scale = tensor.extract %s[] : tensor<f32>
  %y:2 = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (0, j)>, affine_map<(i, j) -> ()>,
                       affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %row, %scale : tensor<?x4xf32>, tensor<1x4xf32>, f32) outs(%t, %x : tensor<4x?xf32>, tensor<?x4xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32, %old: f32, %unused: f32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %f = arith.sitofp %n : i32 to f32
    %p = func.call @mix(%a, %b) : (f32, f32) -> f32
    %q = math.fma %p, %f, %old : f32
    linalg.yield %q, %c : f32, f32
  } -> (tensor<4x?xf32>, tensor<?x4xf32>)
  return %y#0, %y#1 : tensor<4x?xf32>, tensor<?x4xf32>
}
func.func private @mix(%a: f32, %b: f32) -> f32 {
  %s = math.sin %a : f32
  %p = arith.mulf %s, %b : f32
  return %p : f32
}

// -----
// Named products.
func.func @main(%a: tensor<?x6xf32>, %b: tensor<6x?xf32>, %c: tensor<?x?xf32>, %v: tensor<6xf32>, %w: tensor<?xf32>,
                %p: tensor<2x1x6xf32>, %q: tensor<2x6x3xf32>, %s: tensor<f32>)
    -> (tensor<?x?xf32>, tensor<?xf32>, tensor<2x1x3xf32>, tensor<f32>, tensor<?x?xf32>) {
  %mm = linalg.matmul ins(%a, %b : tensor<?x6xf32>, tensor<6x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  %mv = linalg.matvec ins(%a, %v : tensor<?x6xf32>, tensor<6xf32>) outs(%w : tensor<?xf32>) -> tensor<?xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x1x3xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x1x3xf32>) -> tensor<2x1x3xf32>
  %bmm = linalg.batch_matmul ins(%p, %q : tensor<2x1x6xf32>, tensor<2x6x3xf32>) outs(%zeros : tensor<2x1x3xf32>) -> tensor<2x1x3xf32>
  %dot = linalg.dot ins(%v, %v : tensor<6xf32>, tensor<6xf32>) outs(%s : tensor<f32>) -> tensor<f32>
  %sum = linalg.add ins(%mm, %c : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %mm, %mv, %bmm, %dot, %sum : tensor<?x?xf32>, tensor<?xf32>, tensor<2x1x3xf32>, tensor<f32>, tensor<?x?xf32>
}

// -----
// Reductions in any order.
func.func @main(%x: tensor<3x?x2xf32>, %start: tensor<?xf32>, %bits: tensor<2x3xi1>, %any: tensor<3xi1>)
    -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, tensor<3xi1>, tensor<3xi1>) {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<3x?x2xf32>) outs(%start : tensor<?xf32>) dimensions = [0, 2]
  %prod = linalg.reduce { arith.mulf } ins(%x : tensor<3x?x2xf32>) outs(%start : tensor<?xf32>) dimensions = [0, 2]
  %max = linalg.reduce { arith.maximumf } ins(%x : tensor<3x?x2xf32>) outs(%start : tensor<?xf32>) dimensions = [0, 2]
  %min = linalg.reduce { arith.minnumf } ins(%x : tensor<3x?x2xf32>) outs(%start : tensor<?xf32>) dimensions = [0, 2]
  %or = linalg.reduce { arith.ori } ins(%bits : tensor<2x3xi1>) outs(%any : tensor<3xi1>) dimensions = [0]
  %and = linalg.reduce { arith.andi } ins(%bits : tensor<2x3xi1>) outs(%any : tensor<3xi1>) dimensions = [0]
  return %sum, %prod, %max, %min, %or, %and
      : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, tensor<3xi1>, tensor<3xi1>
}

// -----
// A reduction in order.
func.func @main(%x: tensor<3x?x2xf32>, %start: tensor<?xf32>, %place: tensor<?xi64>) -> (tensor<?xf32>, tensor<?xi64>) {
  %y:2 = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (j)>, affine_map<(i, j, k) -> (j)>],
      iterator_types = ["reduction", "parallel", "reduction"]}
      ins(%x : tensor<3x?x2xf32>) outs(%start, %place : tensor<?xf32>, tensor<?xi64>) {
  ^bb0(%a: f32, %level: f32, %at: i64):
    %i = linalg.index 0 : index
    %here = arith.index_cast %i : index to i64
    %above = arith.cmpf ogt, %a, %level : f32
    %next = arith.subf %a, %level : f32
    %last = arith.select %above, %here, %at : i64
    linalg.yield %next, %last : f32, i64
  } -> (tensor<?xf32>, tensor<?xi64>)
  return %y#0, %y#1 : tensor<?xf32>, tensor<?xi64>
}

// -----
// Maps that compute an index.
func.func @main(%image: tensor<1x7x2xf32>, %filter: tensor<3x2x4xf32>, %bias: tensor<1x3x4xf32>, %square: tensor<4x4xf32>, %v: tensor<4xf32>)
    -> (tensor<1x3x4xf32>, tensor<4xf32>) {
  %y = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>}
      ins(%image, %filter : tensor<1x7x2xf32>, tensor<3x2x4xf32>) outs(%bias : tensor<1x3x4xf32>) -> tensor<1x3x4xf32>
  %d = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i floordiv 2, i mod 3)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%square, %square : tensor<4x4xf32>, tensor<4x4xf32>) outs(%v : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %p = arith.mulf %a, %b : f32
    linalg.yield %p : f32
  } -> tensor<4xf32>
  return %y, %d : tensor<1x3x4xf32>, tensor<4xf32>
}

// -----
// Layout.
func.func @main(%x: tensor<?x6xf32>, %y: tensor<2x2xf32>, %s: tensor<f32>)
    -> (tensor<?xf32>, tensor<?x2x3xf32>, tensor<?x9xf32>, tensor<?x6xf32>, tensor<3xf32>, tensor<?x6xf32>, tensor<6x?xf32>) {
  %c0 = arith.constant 0 : index
  %c6 = arith.constant 6 : index
  %n = tensor.dim %x, %c0 : tensor<?x6xf32>
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
  %deep = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 2, 3] : tensor<?x6xf32> into tensor<?x2x3xf32>
  %fill = tensor.extract %s[] : tensor<f32>
  %framed = tensor.pad %x low[%n, 1] high[0, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } : tensor<?x6xf32> to tensor<?x9xf32>
  %patched = tensor.insert_slice %y into %x[1, 1] [2, 2] [1, 3] : tensor<2x2xf32> into tensor<?x6xf32>
  %odd = tensor.extract_slice %x[2, 1] [1, 3] [1, 2] : tensor<?x6xf32> to tensor<3xf32>
  %both = tensor.concat dim(0) %x, %patched : (tensor<?x6xf32>, tensor<?x6xf32>) -> tensor<?x6xf32>
  %shape = tensor.from_elements %c6, %n : tensor<2xindex>
  %turned = tensor.reshape %x(%shape) : (tensor<?x6xf32>, tensor<2xindex>) -> tensor<6x?xf32>
  return %flat, %deep, %framed, %patched, %odd, %both, %turned
      : tensor<?xf32>, tensor<?x2x3xf32>, tensor<?x9xf32>, tensor<?x6xf32>, tensor<3xf32>, tensor<?x6xf32>, tensor<6x?xf32>
}

// -----
// Indices that are data, and a branch that guards one.
func.func @main(%table: tensor<3x4xf32>, %ids: tensor<?xi32>, %at: tensor<i64>) -> (tensor<?xf32>, tensor<2x2xf32>, tensor<3x4xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %n = tensor.dim %ids, %c0 : tensor<?xi32>
  %picked = tensor.generate %n {
  ^bb0(%i: index):
    %inside = arith.cmpi ult, %i, %c4 : index
    %y = scf.if %inside -> f32 {
      cf.assert %inside, "only where the branch is taken"
      %id = tensor.extract %ids[%i] : tensor<?xi32>
      %row = arith.index_cast %id : i32 to index
      %x = tensor.extract %table[%row, %i] : tensor<3x4xf32>
      scf.yield %x : f32
    } else {
      %none = arith.constant -1.0 : f32
      scf.yield %none : f32
    }
    tensor.yield %y : f32
  } : tensor<?xf32>
  %wide = tensor.extract %at[] : tensor<i64>
  %k = arith.index_cast %wide : i64 to index
  %window = tensor.extract_slice %table[%k, %k] [2, 2] [1, 1] : tensor<3x4xf32> to tensor<2x2xf32>
  %moved = tensor.insert_slice %window into %table[0, %k] [2, 2] [1, 1] : tensor<2x2xf32> into tensor<3x4xf32>
  %first = tensor.extract %picked[%c0] : tensor<?xf32>
  %marked = tensor.insert %first into %moved[%k, %c0] : tensor<3x4xf32>
  return %picked, %window, %marked : tensor<?xf32>, tensor<2x2xf32>, tensor<3x4xf32>
}

// -----
// A loop with a branch, and one in a body.
func.func @main(%xs: tensor<?x3xf64>, %start: tensor<3xf64>) -> (tensor<3xf64>, tensor<?x3xf64>, tensor<3xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %xs, %c0 : tensor<?x3xf64>
  %last, %all = scf.for %t = %c1 to %n step %c1 iter_args(%h = %start, %hs = %xs) -> (tensor<3xf64>, tensor<?x3xf64>) {
    %x = tensor.extract_slice %xs[%t, 0] [1, 3] [1, 1] : tensor<?x3xf64> to tensor<3xf64>
    %rest = arith.remui %t, %c2 : index
    %even = arith.cmpi eq, %rest, %c0 : index
    %next = scf.if %even -> tensor<3xf64> {
      %p = arith.mulf %h, %x : tensor<3xf64>
      scf.yield %p : tensor<3xf64>
    } else {
      %s = math.sin %h : tensor<3xf64>
      scf.yield %s : tensor<3xf64>
    }
    %more = tensor.insert_slice %next into %hs[%t, 0] [1, 3] [1, 1] : tensor<3xf64> into tensor<?x3xf64>
    scf.yield %next, %more : tensor<3xf64>, tensor<?x3xf64>
  }
  %roots = tensor.generate {
  ^bb0(%i: index):
    %a = tensor.extract %start[%i] : tensor<3xf64>
    %one = arith.constant 1.0 : f64
    %root = scf.for %t = %c0 to %n step %c2 iter_args(%r = %one) -> f64 {
      %s = arith.addf %r, %a : f64
      %q = math.sqrt %s : f64
      scf.yield %q : f64
    }
    tensor.yield %root : f64
  } : tensor<3xf64>
  return %last, %all, %roots : tensor<3xf64>, tensor<?x3xf64>, tensor<3xf64>
}

// -----
// Loops whose length is data.
// They have no gradient.
func.func @main(%x: tensor<f32>) -> tensor<2xf32> {
  %first = tensor.extract %x[] : tensor<f32>
  %limit = arith.constant 100.0 : f32
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %big, %count = scf.while (%a = %first, %k = %c0) : (f32, i32) -> (f32, i32) {
    %twice = arith.addf %a, %a : f32
    %small = arith.cmpf olt, %twice, %limit : f32
    scf.condition(%small) %twice, %k : f32, i32
  } do {
  ^bb0(%a: f32, %k: i32):
    %more = arith.addi %k, %c1 : i32
    scf.yield %a, %more : f32, i32
  }
  %sum = scf.for %i = %c0 to %count step %c1 iter_args(%s = %first) -> f32 : i32 {
    %f = arith.sitofp %i : i32 to f32
    %next = arith.addf %s, %f : f32
    scf.yield %next : f32
  }
  %both = tensor.from_elements %big, %sum : tensor<2xf32>
  return %both : tensor<2xf32>
}

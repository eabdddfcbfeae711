// RUN: pw-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<3x5xf32>, %b: tensor<2x3x4xf32>) {
  // expected-error @+1 {{cannot broadcast 3x5 with 2x3x4: the sizes clash on axis 2}}
  %r = pw.add %a, %b : tensor<3x5xf32>, tensor<2x3x4xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<3xf64>) {
  // expected-error @+1 {{mixes elements f32 and f64; convert one operand with pw.cast}}
  %r = pw.add %a, %b : tensor<3xf32>, tensor<3xf64>
  return
}

// -----

func.func @f(%a: tensor<3xi32>) {
  // expected-error @+1 {{must be float tensor}}
  %r = pw.exp %a : tensor<3xi32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{expected 2 operands, but found 1}}
  %r = pw.add %a : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{gives 'tensor<3xf32>', but its result is declared as 'tensor<4xf32>'}}
  %r = pw.exp %a : tensor<3xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @+1 {{has rank 9, but the limit is 8}}
  %r = pw.exp %a : tensor<1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{has no attribute 'keepdims'}}
  %r = pw.sum %a axes [0] keepdims : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{has no attribute "keepdims"}}
  %r = pw.sum %a axes [0] {keepdims} : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{attribute "axes" is given twice}}
  %r = pw.sum %a axes [0] axes [0] : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{requires attribute 'axes'}}
  %r = pw.sum %a : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{attribute 'axes' failed to satisfy constraint}}
  %r = pw.sum %a axes 0 : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{needs its result type, after '->'}}
  %r = pw.cast %a : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{axis -2 is out of range for rank 1}}
  %r = pw.sum %a axes [-2] : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3x2xf32>) {
  // expected-error @+1 {{names axis 1 twice}}
  %r = pw.mean %a axes [1, -1] : tensor<3x2xf32>
  return
}

// -----

func.func @f(%a: tensor<3x0xf32>) {
  // expected-error @+1 {{has no value: axis 1 of 3x0 is empty}}
  %r = pw.reduce_max %a axes [1] : tensor<3x0xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot stretch 3 to 2x4: the sizes clash on axis 1}}
  %r = pw.expand %a, %b : tensor<3xf32>, tensor<2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot sum 4 down to 2x4: the ranks do not allow it}}
  %r = pw.unexpand %a, %b : tensor<4xf32>, tensor<2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<1xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{expected a tangent or cotangent of shape 4, but found 1}}
  %r = pw.conform %a, %b : tensor<1xf32>, tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @+1 {{takes axis or axis_name, not both}}
  %r = pw.align %a, %b axis 1 axis_name "C" : tensor<3xf32>, tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @+1 {{axis_name "T" is not a letter of order "NCHW"}}
  %r = pw.align %a, %b axis_name "T" : tensor<3xf32>, tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<3x4xf32>, %b: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot place 3x4 at axis 1 of 2x3}}
  %r = pw.align %a, %b axis 1 : tensor<3x4xf32>, tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @+1 {{cannot reshape 6 to 4x2: the numbers of elements differ}}
  %r = pw.reshape %a : tensor<6xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @+1 {{needs an index operand for each ? in tensor<?xf32>, but has 0}}
  %r = pw.reshape %a : tensor<6xf32> -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @+1 {{has a size that overflows 64 bits}}
  %r = pw.reshape %a : tensor<6xf32> -> tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{permutes 1 axes, but its operand has 2}}
  %r = pw.transpose %a permutation [0] : tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<5x40xf32>) {
  // expected-error @+1 {{cannot take 3 to 50 along axis 1 of 5x40: the range is out of bounds}}
  %r = pw.slice %a axis 1 start 3 stop 50 : tensor<5x40xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32>) {
  // expected-error @+1 {{cannot take 4 to 2 along axis 0 of ?}}
  %r = pw.slice %a axis 0 start 4 stop 2 : tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) {
  // expected-error @+1 {{cannot join 2x3 and 4x3: the sizes clash on axis 0}}
  %r = pw.concat %a, %b axis 1 : tensor<2x3xf32>, tensor<4x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{cannot join 2x3 and 3: the ranks differ}}
  %r = pw.concat %a, %b axis 1 : tensor<2x3xf32>, tensor<3xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs at least one operand}}
  %r = "pw.concat"() {axis = 0} : () -> tensor<1xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @+1 {{needs at least two axes, but has 3}}
  %r = pw.tril %a : tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3x4xf32>, %b: tensor<5x6xf32>) {
  // expected-error @+1 {{cannot multiply 3x4 by 5x6: the inner sizes 4 and 5 differ}}
  %r = pw.mm %a, %b : tensor<3x4xf32>, tensor<5x6xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3x4xf32>, %b: tensor<1x4x6xf32>) {
  // expected-error @+1 {{cannot multiply 2x3x4 by 1x4x6: the batch sizes 2 and 1 differ}}
  %r = pw.bmm %a, %b : tensor<2x3x4xf32>, tensor<1x4x6xf32>
  return
}

// -----

func.func @f(%a: tensor<3x4xf32>, %b: tensor<4x1xf32>) {
  // expected-error @+1 {{cannot multiply 3x4 by 4x1: the ranks must be 2 and 1}}
  %r = pw.mv %a, %b : tensor<3x4xf32>, tensor<4x1xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<4xf32>, %d: tensor<f32>, %e: tensor<f32>) {
  // expected-error @+1 {{cannot stretch 2x3 to the product's 3}}
  %r = pw.addmv %a, %b, %c, %d, %e : tensor<2x3xf32>, tensor<3x4xf32>, tensor<4xf32>, tensor<f32>, tensor<f32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected a number or a dense tensor, but found "one"}}
  %r = pw.constant "one"
  return
}

// -----

func.func private @g(tensor<3xf32>, tensor<i64>) -> tensor<3xf32>
func.func @f(%a: tensor<3xf32>, %b: tensor<i64>) {
  // expected-error @+1 {{names @h, which is not a function}}
  %r:2 = pw.vjp @h(%a, %b) wrt [0] : (tensor<3xf32>, tensor<i64>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

func.func private @g(tensor<3xf32>, tensor<i64>) -> tensor<3xf32>
func.func @f(%a: tensor<3xf32>, %b: tensor<i64>) {
  // expected-error @+1 {{wrt names argument 2, but @g has 2}}
  %r:2 = pw.vjp @g(%a, %b) wrt [2] : (tensor<3xf32>, tensor<i64>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

func.func private @g(tensor<3xf32>, tensor<i64>) -> tensor<3xf32>
func.func @f(%a: tensor<3xf32>, %b: tensor<i64>) {
  // expected-error @+1 {{wrt names argument 1 of type 'tensor<i64>', but only float tensors have derivatives}}
  %r:2 = pw.jvp @g(%a, %b) wrt [1] : (tensor<3xf32>, tensor<i64>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

func.func private @g(tensor<3xf32>, tensor<i64>) -> tensor<3xf32>
func.func @f(%a: tensor<3xf32>, %b: tensor<i64>) {
  // expected-error @+1 {{wrt names argument 0 twice}}
  %r:2 = pw.vjp @g(%a, %b) wrt [0, 0] : (tensor<3xf32>, tensor<i64>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

func.func private @g(tensor<3xf32>, tensor<i64>) -> tensor<3xf32>
func.func @f(%a: tensor<3xf32>, %b: tensor<i64>) {
  // expected-error @+1 {{needs a function that returns one float scalar, but @g returns ('tensor<3xf32>'); use pw.vjp}}
  %r:2 = pw.grad @g(%a, %b) wrt [0] : (tensor<3xf32>, tensor<i64>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

func.func private @g(tensor<3xf32>, tensor<i64>) -> tensor<3xf32>
func.func @f(%a: tensor<3xf32>, %b: tensor<i64>) {
  // expected-error @+1 {{of @g must have type '(tensor<3xf32>, tensor<i64>, tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)'}}
  %r:2 = pw.vjp @g(%a, %b) wrt [0] : (tensor<3xf32>, tensor<i64>) -> (tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

// expected-error @+1 {{pw.custom_vjp is @h, which is not a function}}
func.func private @f(tensor<3xf32>) -> tensor<3xf32> attributes {pw.custom_vjp = @h}

// -----

func.func private @g(tensor<3xf32>, tensor<i64>) -> tensor<3xf32>
// expected-error @+1 {{custom rule @g must have type '(tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>', but has '(tensor<3xf32>, tensor<i64>) -> tensor<3xf32>'}}
func.func private @f(tensor<3xf32>) -> tensor<3xf32> attributes {pw.custom_vjp = @g}

// -----

// expected-error @+1 {{unknown attribute "pw.custom"; a function may have pw.custom_vjp}}
func.func private @f() attributes {pw.custom}

// -----

// expected-error @+1 {{unknown attribute "pw.in_place"; an argument may have pw.inplace}}
func.func private @f(tensor<3xf32> {pw.in_place = 0})

// -----

// expected-error @+1 {{must be the position of one of the 1 results}}
func.func private @f(tensor<3xf32> {pw.inplace = 1}) -> tensor<3xf32>

// -----

// expected-error @+1 {{result 0 has type 'tensor<4xf32>', so it cannot be stored in argument 0 of type 'tensor<3xf32>'}}
func.func private @f(tensor<3xf32> {pw.inplace = 0}) -> tensor<4xf32>

// -----

// expected-error @+1 {{arguments 0 and 1 both claim result 0}}
func.func private @f(tensor<3xf32> {pw.inplace = 0}, tensor<3xf32> {pw.inplace = 0}) -> tensor<3xf32>

// -----

// expected-error @+1 {{pw.sizes of argument 0 must have one size for each axis}}
func.func private @f(tensor<?xf32> {pw.sizes = array<i64: 1, 2>})

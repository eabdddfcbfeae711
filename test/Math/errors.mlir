// RUN: pw-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: f32) {
  // expected-error @+1 {{unknown function sinc}}
  %y = kernel.math sinc(%x) : (f32) -> f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{knows no function of number 9999}}
  %y = "kernel.math"(%x) <{function = 9999 : i32}> : (f32) -> f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{needs 3 operands for lerp}}
  %y = kernel.math lerp(%x, %x) : (f32, f32) -> f32
  return
}

// -----

func.func @f(%x: f16) {
  // expected-error @+1 {{needs operands and a result that are all f32 or all f64 for exp}}
  %y = kernel.math exp(%x) : (f16) -> f16
  return
}

// -----

func.func @f(%x: f32, %y: f64) {
  // expected-error @+1 {{needs operands and a result that are all f32 or all f64 for hypot}}
  %z = kernel.math hypot(%x, %y) : (f32, f64) -> f32
  return
}

// -----

func.func @f(%x: i8) {
  // expected-error @+1 {{needs operands and a result that are all f32, f64, i32 or i64 for pow}}
  %y = kernel.math pow(%x, %x) : (i8, i8) -> i8
  return
}

// -----

func.func @f(%x: i64) {
  // expected-error @+1 {{needs i64 operands and a float result for rand}}
  %y = kernel.math rand(%x, %x) : (i64, i64) -> i64
  return
}

// -----

func.func @f(%x: i32) {
  // expected-error @+1 {{needs i64 operands and an i64 result for randperm}}
  %y = kernel.math randperm(%x, %x, %x) : (i32, i32, i32) -> i32
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs all scalars, or all vectors of one axis}}
  %y = kernel.math exp(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: vector<4xf32>, %y: f32) {
  // expected-error @+1 {{needs all scalars, or all vectors of one axis}}
  %z = kernel.math pow(%x, %y) : (vector<4xf32>, f32) -> vector<4xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{needs 2 operands for scale}}
  %y = kernel.avx512 scale(%x) : f32
  return
}

// -----

func.func @f(%x: i32) {
  // expected-error @+1 {{needs f32 or f64}}
  %y = kernel.avx512 exponent(%x) : i32
  return
}

// -----

func.func @f(%x: vector<7xf32>) {
  // expected-error @+1 {{needs a number of lanes that is a power of two}}
  %y = kernel.avx512 exponent(%x) : vector<7xf32>
  return
}

// -----

func.func private @slow(f32) -> f32
func.func @f(%x: f32) {
  // expected-error @+1 {{needs a condition of i1}}
  %y = kernel.rarely %x @slow(%x) else %x : (f32, f32, f32) -> f32
  return
}

// -----

func.func private @slow(f32) -> f64
func.func @f(%odd: i1, %x: f32) {
  // expected-error @+1 {{needs a usual value of the type of each result}}
  %y = kernel.rarely %odd @slow(%x) else %x : (i1, f32, f32) -> f64
  return
}

// -----

func.func private @slow(f64) -> f32
func.func @f(%odd: i1, %x: f32) {
  // expected-error @+1 {{needs @slow to be a function of type '(f32) -> f32'}}
  %y = kernel.rarely %odd @slow(%x) else %x : (i1, f32, f32) -> f32
  return
}

// -----

func.func @f(%odd: i1, %x: f32) {
  // expected-error @+1 {{needs @missing to be a function}}
  %y = kernel.rarely %odd @missing(%x) else %x : (i1, f32, f32) -> f32
  return
}

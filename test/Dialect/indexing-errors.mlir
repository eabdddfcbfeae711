// RUN: pw-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{needs at least one index}}
  %y = pw.gather %x : tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{axis 2 is out of range for rank 2}}
  %y = pw.gather %x, %i axis 2 : tensor<4x3xf32>, tensor<5xi64>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{needs a batch from 0 up to its axis}}
  %y = pw.gather %x, %i batch 1 : tensor<4x3xf32>, tensor<5xi64>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{has 2 indices for the axes from 1 on of 4x3}}
  %y = pw.gather %x, %i, %i axis 1 : tensor<4x3xf32>, tensor<5xi64>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  %j = pw.zeros : tensor<i64>
  // expected-error @+1 {{needs indices of one rank, but has 5 and a scalar}}
  %y = pw.gather %x, %i, %j : tensor<4x3xf32>, tensor<5xi64>, tensor<i64>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  %j = pw.zeros : tensor<2xi64>
  // expected-error @+1 {{cannot broadcast indices 5 with 2}}
  %y = pw.gather %x, %i, %j : tensor<4x3xf32>, tensor<5xi64>, tensor<2xi64>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{cannot share the batch of indices 5 with 4x3}}
  %y = pw.gather %x, %i axis 1 batch 1 : tensor<4x3xf32>, tensor<5xi64>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{tensor of indices}}
  %y = pw.gather %x, %x : tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{needs updates of shape 5x3, but has 4x3}}
  %y = pw.scatter_add %x, %x, %i : tensor<4x3xf32>, tensor<4x3xf32>, tensor<5xi64>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  %b = pw.zeros : tensor<4x1xf32>
  // expected-error @+1 {{needs operands of one shape, but has 4x3 and 4x1}}
  %y = pw.recurrence %x, %b axis 0 : tensor<4x3xf32>, tensor<4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %i: tensor<5xi64>) {
  %e = pw.zeros : tensor<0xf32>
  // expected-error @+1 {{has no value: axis 0 of 0 is empty}}
  %y = pw.argmax %e axis 0 : tensor<0xf32>
  return
}

// RUN: pw-opt %s --pw-vmap --allow-unregistered-dialect --split-input-file --verify-diagnostics | FileCheck %s

!v = tensor<3xf32>

// What all examples share is computed once, a mapped scalar gets an axis to
// broadcast along, and a result that no example changes is repeated.
// CHECK-LABEL: func.func private @f_vmap(%arg0: tensor<9xf32>, %arg1: tensor<3xf32>)
// CHECK-NEXT: %[[E:.*]] = pw.exp %arg1 : tensor<3xf32>
// CHECK-NEXT: %[[COLUMN:.*]] = pw.reshape %arg0 : tensor<9xf32> -> tensor<9x1xf32>
// CHECK-NEXT: %[[TERMS:.*]] = pw.mul %[[COLUMN]], %[[E]]
// CHECK-NEXT: pw.sum %[[TERMS]] axes [1]
// CHECK: pw.expand %[[E]], %{{.*}} : tensor<3xf32>, tensor<9x3xf32>
// CHECK-NOT: @f_vmap_
// CHECK-LABEL: @main
// CHECK-COUNT-2: call @f_vmap(%arg0, %arg1)
func.func private @f(%x: tensor<f32>, %w: !v) -> (tensor<f32>, !v) {
  %e = pw.exp %w : !v
  %terms = pw.mul %x, %e : tensor<f32>, !v
  %y = pw.sum %terms axes [0] : !v
  return %y, %e : tensor<f32>, !v
}

func.func @main(%xs: tensor<9xf32>, %w: !v) -> (tensor<9xf32>, tensor<9x3xf32>) {
  %a:2 = pw.vmap @f(%xs, %w) over [0] : (tensor<9xf32>, !v) -> (tensor<9xf32>, tensor<9x3xf32>)
  %b:2 = pw.vmap @f(%xs, %w) over [0] : (tensor<9xf32>, !v) -> (tensor<9xf32>, tensor<9x3xf32>)
  return %a#0, %b#1 : tensor<9xf32>, tensor<9x3xf32>
}

// -----

!v = tensor<?xf32>
!m = tensor<?x?xf32>

// Two batches must be equally long, a product gains a letter, and a size is that
// of one example.
// CHECK-LABEL: func.func private @g_vmap
// CHECK: %[[CHECKED:.*]] = pw.check_size %arg1, %{{.*}} axis 0
// CHECK: pw.contract %arg0, %[[CHECKED]] subscripts "zk,zk->z"
// CHECK: %[[LENGTH:.*]] = tensor.dim %arg0, %c1
// CHECK: pw.from_size %[[LENGTH]] : tensor<f32>
func.func private @g(%a: !v, %b: !v) -> tensor<f32> {
  %dot = pw.contract %a, %b subscripts "k,k->" : !v
  %c0 = arith.constant 0 : index
  %length = tensor.dim %a, %c0 : !v
  %count = pw.from_size %length : tensor<f32>
  %y = pw.div %dot, %count : tensor<f32>
  return %y : tensor<f32>
}

func.func @main(%a: !m, %b: !m) -> !v {
  %y = pw.vmap @g(%a, %b) over [0, 1] : (!m, !m) -> !v
  return %y : !v
}

// -----

!s = tensor<f32>
!v = tensor<4xf32>

func.func private @h(%x: !s) -> !s {
  %y = pw.sin %x : !s
  return %y : !s
}

// A derivative inside is written, and one outside is left for --pw-autodiff.
// CHECK-LABEL: func.func private @slope_vmap
// CHECK-NEXT: pw.cos %arg0 : tensor<4xf32>
// CHECK-LABEL: @outside
// CHECK: pw.grad @h
func.func private @slope(%x: !s) -> !s {
  %y, %dx = pw.grad @h(%x) wrt [0] : (!s) -> (!s, !s)
  return %dx : !s
}

func.func @outside(%xs: !v, %x: !s) -> (!v, !s) {
  %slopes = pw.vmap @slope(%xs) over [0] : (!v) -> !v
  %y, %dx = pw.grad @h(%x) wrt [0] : (!s) -> (!s, !s)
  return %slopes, %dx : !v, !s
}

// -----

func.func private @f(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{depends on a mapped argument, but has no batching rule}}
  %y = "other.exp"(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

func.func @main(%x: tensor<2xf32>) {
  %y = pw.vmap @f(%x) over [0] : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func private @f(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{cannot be mapped: a batch of 'tensor<1x1x1x1x1x1x1x1xf32>' is not a tensor of rank 8 or less}}
  %deep = pw.reshape %x : tensor<f32> -> tensor<1x1x1x1x1x1x1x1xf32>
  %y = pw.reshape %deep : tensor<1x1x1x1x1x1x1x1xf32> -> tensor<f32>
  return %y : tensor<f32>
}

func.func @main(%x: tensor<2xf32>) {
  %y = pw.vmap @f(%x) over [0] : (tensor<2xf32>) -> tensor<2xf32>
  return
}

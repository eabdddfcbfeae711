// A whole training step of a two-layer network: the loss, its gradients, and a step
// of gradient descent in place. test/Property/test_examples.py trains it.
//
// RUN: pw-run %s --entry loss --input 8x32xf32=randn --input 32xf32=randn --input 32x4xf32=randn \
// RUN:   --input 4xf32=randn --input 50x8xf32=randn --input 50x4xf32=rand --check-grad

!w1 = tensor<8x32xf32>
!b1 = tensor<32xf32>
!w2 = tensor<32x4xf32>
!b2 = tensor<4xf32>
!x = tensor<?x8xf32>
!hidden = tensor<?x32xf32>
!y = tensor<?x4xf32>
!s = tensor<f32>

func.func private @loss(%w1: !w1, %b1: !b1, %w2: !w2, %b2: !b2, %x: !x, %target: !y) -> !s {
  %one = pw.constant 1.0 : f32
  %z = pw.addmm %b1, %x, %w1, %one, %one : !b1, !x, !w1, !s
  %hidden = pw.tanh %z : !hidden
  %y = pw.addmm %b2, %hidden, %w2, %one, %one : !b2, !hidden, !w2, !s
  %miss = pw.sub %y, %target : !y
  %square = pw.sqr %miss : !y
  %loss = pw.mean %square axes [0, 1] : !y
  return %loss : !s
}

func.func @main(%w1: !w1 {pw.inplace = 0}, %b1: !b1 {pw.inplace = 1},
                %w2: !w2 {pw.inplace = 2}, %b2: !b2 {pw.inplace = 3},
                %x: !x, %target: !y, %rate: !s) -> (!w1, !b1, !w2, !b2, !s) {
  %loss, %dw1, %db1, %dw2, %db2 = pw.grad @loss(%w1, %b1, %w2, %b2, %x, %target) wrt [0, 1, 2, 3]
      : (!w1, !b1, !w2, !b2, !x, !y) -> (!s, !w1, !b1, !w2, !b2)
  %down = pw.neg %rate : !s
  %new_w1 = pw.axpy %w1, %dw1, %down : !w1, !w1, !s
  %new_b1 = pw.axpy %b1, %db1, %down : !b1, !b1, !s
  %new_w2 = pw.axpy %w2, %dw2, %down : !w2, !w2, !s
  %new_b2 = pw.axpy %b2, %db2, %down : !b2, !b2, !s
  return %new_w1, %new_b1, %new_w2, %new_b2, %loss : !w1, !b1, !w2, !b2, !s
}

"""A forked child calls on tensors, and a function that names itself pickles by value."""

import os
import pickle
import signal

import torch

import pw


@pw.jit(static_argnums=1)
def double(x, times):
    return double(x + x, times - 1) if times else x


torch.set_num_threads(2)
x = torch.ones(1 << 20)
assert pickle.loads(pickle.dumps(double))(x, 3)[-1] == 8
if not os.fork():
    signal.alarm(60)
    os._exit(int(double(x, 3)[-1] != 8))
assert os.wait()[1] == 0
print("done")

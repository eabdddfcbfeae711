"""DistributedDataParallel averages the gradients of a model with a compiled function, also under the backend."""

import os
import tempfile

import torch

import pw


class Model(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.weight, self.activation = torch.nn.Parameter(torch.linspace(-1, 1, 8)), activation

    def forward(self, x):
        return self.activation(x, self.weight).mean()


def work(rank, model, batch, meeting):
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    # A spawned process would share the parent's parameters.
    model.weight = torch.nn.Parameter(model.weight.detach().clone())
    shared = torch.nn.parallel.DistributedDataParallel(model)
    whole = Model(lambda x, weight: torch.tanh(x * weight))
    whole(batch).backward()
    for call in (shared, torch.compile(shared, backend=pw.torch.backend)):
        model.zero_grad()
        call(batch[rank]).backward()
        torch.testing.assert_close(model.weight.grad, whole.weight.grad)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    model = Model(pw.jit(lambda x, weight: pw.tanh(x * weight)))
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(work, (model, torch.randn(2, 5, 8), f"{folder}/meeting"), 2)
    print("done")

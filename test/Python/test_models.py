"""Small models from the transformers package, whole, with pw as the backend of torch.compile."""

import copy
import gc

import pytest
import torch
import transformers
from torch.testing import assert_close

import pw

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:pw leaves a region")]
SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48, "vocab_size": 50}


def build(kind, **settings):
    torch._dynamo.reset()
    torch.manual_seed(0)
    return kind(kind.config_class(**SMALL | settings)).eval()


def test_an_encoder_is_one_call_for_every_length_and_sees_new_weights(compiles):
    model, reports, counts = build(transformers.BertModel), [], []
    compiled = torch.compile(model, backend=pw.torch.backend, dynamic=True, options={"report": reports.append})
    for length in (7, 12, 30):
        ids, mask = torch.randint(50, (3, length)), torch.arange(length) < torch.tensor([[length], [5], [1]])
        with torch.inference_mode():
            assert_close(compiled(ids, mask)[0], model(ids, mask)[0])
        # Unseen by PyTorch's count of versions.
        model.encoder.layer[0].output.dense.weight.data += 0.1
        counts.append(compiles())
    assert counts == [1] * 3
    assert len(reports) == 1 and "in 1 region\n" in reports[0] and "left:" not in reports[0]


def test_a_decoder_generates_as_in_eager_mode_and_soon_stops_compiling(compiles):
    model, counts = build(transformers.GPT2LMHeadModel, initializer_range=0.5, bos_token_id=0, eos_token_id=None), []
    generate = lambda: model.generate(torch.tensor([[3, 1, 4]]), max_new_tokens=24, do_sample=False, pad_token_id=0)
    expected = generate()
    model.forward = torch.compile(model.forward, backend=pw.torch.backend, dynamic=True)
    model.register_forward_hook(lambda *_: counts.append(compiles()))
    assert torch.equal(generate(), expected) and len(expected.unique()) > 5
    assert 0 < counts[2] == counts[-1]


def count_resident_bytes():
    gc.collect()
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[1]) * 4096


def test_training_follows_eager_mode_in_constant_memory():
    model = build(transformers.LlamaForCausalLM, num_key_value_heads=2, use_cache=False).train()
    models = [torch.compile(copy.deepcopy(model), backend=pw.torch.backend), model]
    optimizers, losses = [torch.optim.SGD(own.parameters(), 0.2) for own in models], []
    for step in range(200):
        ids = (torch.randint(50, (8, 1)) + 7 * torch.arange(32)) % 50
        for own, optimizer in zip(models, optimizers, strict=True):
            optimizer.zero_grad()
            (loss := own(ids, labels=ids).loss).backward()
            optimizer.step()
            losses.append(loss.item())
        if step == 20:
            before = count_resident_bytes()
    assert_close(losses[::2], losses[1::2], rtol=1e-3, atol=0)
    assert losses[-1] < 0.1 * losses[0]
    # A step's activations are over 500 KB, so a leak of a tenth of them would show.
    assert count_resident_bytes() - before < 8 << 20


def test_under_autocast():
    model, ids = build(transformers.BertForMaskedLM), torch.randint(50, (2, 16))
    results = []
    for own in (torch.compile(model, backend=pw.torch.backend), model):
        with torch.autocast("cpu"):
            output = own(ids, labels=ids)
        results.append([output.loss, output.logits, *torch.autograd.grad(output.loss, list(model.parameters()))])
    assert results[0][1].dtype == torch.bfloat16
    assert_close(*results, rtol=0.02, atol=2e-3)

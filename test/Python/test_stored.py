"""What users pickled with a release still loads, and what they pickle now names only what is public.

Under Python 3.11, each release made its Stored/Inputs/N/functions.pickle from a dict of its functions below. The second
also stored each of its public names, and the first its backend, which a model that `torch.compile` made names.
"""

import copy
import functools
import io
import pickle
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import pw
from harness import assert_same

X = np.array([[0.5, -1, 2], [3, 0.25, -4]], "f4")


def make_custom(kind, define):
    define(function := kind(lambda x: pw.round(x)))
    return pw.jit(pw.grad(lambda x: (function(x) * x).sum()))


FIRST = {
    "op": lambda: pw.jit(pw.exp),
    "reduction": lambda: pw.jit(pw.var, dynamic=True, fast_math=True),
    "partial": lambda: pw.jit(functools.partial(pw.tril, k=1)),
    "uncompiled": lambda: functools.partial(pw.clamp, min=0),
    "lambda": lambda: pw.jit(lambda x, n=2: pw.sigmoid(x) ** n * np.float32(3), static_argnames="n"),
    "grad": lambda: pw.grad(pw.sum),
    "value_and_grad": lambda: pw.jit(pw.value_and_grad(lambda x: pw.sin(x).mean())),
    "nested": lambda: pw.jit(lambda x, slope=pw.grad(pw.jit(pw.std)), vjp=pw.vjp: vjp(slope, x)[1](x)),  # noqa: B008
}
SECOND = FIRST | {
    "donated": lambda: pw.jit(lambda x: x * 1, donate_argnums=0),
    "find_nan": lambda: pw.jit(pw.cumsum, find_nan=True),
    "numpy": lambda: pw.jit(functools.partial(pw.roll, shift=1)),
    "vmap": lambda: pw.vmap(pw.softmax, in_axes=1, out_axes=1),
    "jacfwd": lambda: pw.jacfwd(pw.sin),
    "jacrev": lambda: pw.jacrev(pw.jit(lambda x: (x * x, x)), has_aux=True),
    "hessian": lambda: pw.hessian(pw.logsumexp),
    "loop": lambda: pw.jit(lambda x, scan=pw.scan: scan(lambda c, row: (c + row, c), x[0], x)),
    "custom_vjp": lambda: make_custom(pw.custom_vjp, lambda f: f.defvjp(lambda x: (x, x), lambda x, g: (g * x,))),
    "custom_jvp": lambda: make_custom(pw.custom_jvp, lambda f: f.defjvp(lambda xs, ts: (xs[0], 2 * ts[0]))),
    "defjvps": lambda: make_custom(pw.custom_jvp, lambda f: f.defjvps(lambda t, y, x: t * y)),
}
with_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="a pickled lambda holds one Python's bytecode"
)


def load(release, name="functions"):
    return pickle.loads((Path(__file__).parents[1] / f"Stored/Inputs/{release}/{name}.pickle").read_bytes())


def assert_alike(*functions):
    assert_same(*(list(x) if isinstance(x, tuple) else [x] for x in (function(X.copy()) for function in functions)))


@with_bytecode
@pytest.mark.parametrize(("release", "name"), [*((1, name) for name in FIRST), *((2, name) for name in SECOND)])
def test_a_stored_function_loads(release, name):
    function = load(release)[name]
    assert_alike(function, SECOND[name]())
    assert_alike(function, pickle.loads(pickle.dumps(function)))


def test_the_stored_public_names_load():
    stored = load(2, "names")
    assert stored == {name: getattr(pw, name) for name in stored}


def test_a_stored_model_finds_the_backend():
    assert load(1, "backend") is pw.torch.backend


@pytest.mark.parametrize("dump", [pickle.dumps, cloudpickle.dumps])
@pytest.mark.parametrize("name", SECOND)
def test_a_new_pickle_names_only_what_is_public(name, dump):
    pickled = dump(function := SECOND[name]())
    assert b"pw._" not in pickled and b"/pw/_" not in pickled
    assert_alike(pickle.loads(pickled), function)


def test_every_public_name_pickles_as_itself():
    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            assert (module, name in pw.__all__) == ("pw", True)
            return super().find_class(module, name)

    public = [getattr(pw, name) for name in pw.__all__]
    assert Reader(io.BytesIO(pickle.dumps(public))).load() == public


class Model:
    def __init__(self):
        self.scale, self.loss = 1.0, pw.jit(self.find_loss)
        self.slope = pw.grad(self.loss)

    def find_loss(self, x):
        return x * self.scale


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_derived_function_belongs_to_the_copied_object(duplicate):
    model = Model()
    _, twin = duplicate((model.loss, model))
    twin.scale = 2.0
    assert (twin.slope(1.0), model.slope(1.0)) == (2, 1)

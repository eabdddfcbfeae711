"""What a compiled function reads from outside is current at each call."""

import gc
import os
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pw

each = pytest.mark.parametrize
X = np.arange(1.0, 5)
PRELUDE = """import collections, contextvars, dataclasses, datetime, enum, functools, itertools, logging, random
import argparse, io, sys, tempfile, threading, time, types, numpy as np, pw
NS, LARGE = types.SimpleNamespace, 20_000
"""


def load(source):
    """The globals of a new module. Semicolons followed by two spaces start a line."""
    exec(PRELUDE + source.replace(";  ", "\n"), names := {"__name__": __name__})
    return names


@pytest.fixture
def traces(monkeypatch):
    """The programs that have been traced so far."""
    made, watch = [], pw._transforms.traces.watch
    monkeypatch.setattr(pw._transforms.traces, "watch", lambda *a: made.append((own := watch(*a)).trace) or own)
    return made


CLASS = "class C:\n k = 1\n def __init__(self): self.a = 2\n def m(self, x): return x * self.a * self.k\n"
CHANGES = [
    ("k = 1;  f = lambda x: x * k", "k = 2"),
    ("k = 0.0;  f = lambda x: np.copysign(x, k)", "k = -0.0"),
    ("k = True;  f = lambda x: x if k else -x", "k = False"),
    ("def make(k):\n def put(v):\n  nonlocal k; k = v\n return (lambda x: x * k), put\nf, put = make(1)", "put(2)"),
    ("k = 1;  g = lambda x: x * k;  f = lambda x: g(x)", "k = 2"),
    ("g = np.sin;  f = lambda x: g(x)", "g = np.cos"),
    ("g = lambda x: x;  f = lambda x: g(x)", "g.__code__ = (lambda x: -x).__code__"),
    ("a = NS(k=1); b = NS(k=1);  f = lambda x: x * (a == b)", "a.k = 2"),
    ("a = [argparse.Namespace(k=1)]; b = argparse.Namespace(k=1);  f = lambda x: x * (b in a)", "b.other = 2"),
    ("o = NS(k=1);  f = lambda x: x * len(repr(o))", "o.k = 20"),
    ("class C:\n k = 1\n def __repr__(self): return 'a' * self.k\no = C(); f = lambda x: x * len(f'{o}')", "o.k = 2"),
    ("s = io.StringIO('1');  f = lambda x: x * int(s.getvalue())", "s.write('2')"),
    ("s = tempfile.TemporaryFile();  f = lambda x: x * (s.seek(0) + len(s.read()))", "s.write(b'ab')"),
    ("f = lambda x, k=1: x * k", "f.__defaults__ = (2,)"),
    ("f = lambda x, *, k=1: x * k", "f.__kwdefaults__['k'] = 2"),
    ("d = [1];  f = lambda x, k=d: x * k[0]", "d[0] = 2"),
    ("f = lambda x: x * f.k;  f.k = 1", "f.k = 2"),
    ("d = {'a': {'b': [1]}};  f = lambda x: x * d['a']['b'][-1]", "d['a']['b'].append(2)"),
    ("d = {};  f = lambda x: x * d.get('a', 1)", "d['a'] = 2"),
    ("d = {};  f = lambda x: x * ('a' in d)", "d['a'] = 2"),
    ("d = {'a': 1, 'b': 2}; n = 'a';  f = lambda x: x * d[n]", "d['a'] = 3"),
    ("d = {'a': [1]};  f = lambda x: x * sum(v[0] for _, v in d.items())", "d['a'][0] = 3"),
    ("d = {'k': 1}; g = lambda x, k: x * k;  f = lambda x: g(x, **d)", "d['k'] = 3"),
    ("d = [NS(k=1), NS(k=2)];  f = lambda x: [x * i * o.k for i, o in enumerate(d[::-1])][1]", "d[0].k = 3"),
    ("a = [NS(k=1)]; b = [NS(k=1)];  f = lambda x: [x * p.k * q.k for p, q in zip(a, b)][0]", "b[0].k = 3"),
    ("d = [NS(k=1), NS(k=1)];  f = lambda x: x * d[1:][0].k", "d[1].k = 3"),
    ("d = [NS(k=1), NS(k=1)];  f = lambda x: x * list(d).pop().k", "d[1].k = 3"),
    ("d = [NS(k=1)];  g = lambda o: o.k; h = lambda o: 0;  f = lambda x: x * (g if x.ndim else h)(d[0])", "d[0].k = 3"),
    ("d = [[1], [2]]; i = 0;  f = lambda x: x * d[i][0]", "i = 1"),
    ("g = functools.cache(lambda: NS(k=1));  f = lambda x: x * g().k", "g().k = 2"),
    ("g = functools.lru_cache(lambda: NS(k=1));  f = lambda x: x * g().k", "g().k = 2"),
    ("k = 1; g = np.frompyfunc(lambda v: v * k, 1, 1);  f = lambda x: x * g(1.0)", "k = 2"),
    ("o = NS(k=1);  f = lambda x: x * float('{0.k}'.format(o))", "o.k = 2"),
    ("f = lambda x: x * abs(-2)", "abs = int"),
    ("d = [1];  f = lambda x: x * len(d)", "d.append(1)"),
    ("d = {1};  f = lambda x: x * max(d)", "d.add(2)"),
    ("d = collections.deque([1]);  f = lambda x: x * d[0]", "d.appendleft(2)"),
    ("d = collections.defaultdict(float);  f = lambda x: x * d['a']", "d['a'] = 2"),
    ("d = collections.OrderedDict(a=1, b=2);  f = lambda x: x * next(iter(d.values()))", "d.move_to_end('a')"),
    ("d = collections.UserDict(a=1);  f = lambda x: x * d['a']", "d['a'] = 2"),
    ("d = {'a': 1}; p = types.MappingProxyType(d);  f = lambda x: x * p['a']", "d['a'] = 2"),
    ("class D(dict): __getattr__ = dict.__getitem__\nd = D(a=1);  f = lambda x: x * d.a", "d['a'] = 2"),
    ("o = NS();  f = lambda x: x * getattr(o, 'k', 1)", "o.k = 2"),
    ("o = NS(k=1); get = lambda: o;  f = lambda x: x * get().k", "o.k = 2"),
    ("o = NS(k=1); p = NS(k=5);  f = lambda x: x * (o if x.ndim else p).k", "o.k = 2"),
    ("o = dataclasses.make_dataclass('D', 'k')(1);  f = lambda x: x * dataclasses.astuple(o)[0]", "o.k = 2"),
    ("o = dataclasses.make_dataclass('D', 'k', slots=True)(1);  f = lambda x: x * o.k", "o.k = 2"),
    ("o = collections.namedtuple('P', 'a')([1]);  f = lambda x: x * o.a[0]", "o.a[0] = 2"),
    ("o = threading.local(); o.k = 1;  f = lambda x: x * o.k", "o.k = 2"),
    ("o = contextvars.ContextVar('o', default=1);  f = lambda x: x * o.get()", "o.set(2)"),
    ("o = types.ModuleType('o'); o.k = 1;  f = lambda x: x * o.k", "o.k = 2"),
    ("E = enum.Enum('E', 'A B'); e = E.A;  f = lambda x: x * e.value", "e = E.B"),
    ("k = 1;  f = lambda x: x * globals()['k']", "k = 2"),
    (CLASS + "o = C(); f = o.m", "o.a = 3"),
    (CLASS + "o = C(); f = o.m", "C.k = 3"),
    (CLASS + "o = C(); f = o.m", "o.k = 3"),
    (CLASS + "f = lambda x: C().m(x)", "C.k = 3"),
    (CLASS + "o = C(); f = lambda x: o.m(x)", "C.m = lambda self, x: -x"),
    (CLASS + " __call__ = m\nf = C()", "f.a = 3"),
    (CLASS + " p = property(lambda self: self.a)\no = C(); f = lambda x: x * o.p", "o.a = 3"),
    (CLASS + " p = functools.cached_property(lambda _: [1])\no = C(); f = lambda x: x * o.p[0]", "o.p[0] = 3"),
    (CLASS + " def __rmul__(self, n): return n * self.a\no = C(); f = lambda x: x * (2 * o)", "o.a = 3"),
    (CLASS + " c = classmethod(lambda cls: cls.k)\nf = lambda x: x * C.c()", "C.k = 3"),
    (CLASS + "class D(C):\n def m(self, x): return super().m(x)\no = D(); f = o.m", "o.a = 3"),
    ("d = [1]; f = functools.partial(lambda a, x, k: x * a[0] * k, d, k=1)", "d[0] = 2"),
    ("f = functools.partial(lambda x, k: x * k, k=1)", "f.keywords['k'] = 2"),
    ("k = 1; g = functools.singledispatch(lambda x: x * k);  f = lambda x: g(x)", "k = 2"),
    ("k = 1; g = pw.jit(lambda x: x * k);  f = lambda x: g(x)", "k = 2"),
    ("k = 1; f = pw.grad(lambda x: (x * k).sum())", "k = 2"),
    ("k = 1; f = pw.vmap(lambda x: x * k)", "k = 2"),
    ("k = 1; g = lambda c, x: (c, x * k);  f = lambda x: pw.scan(g, 0.0, x)[1]", "k = 2"),
    ("k = 1; g = pw.custom_jvp(lambda x: x); g.defjvps(lambda t, *_: t * k);  f = pw.vmap(pw.grad(g))", "k = 2"),
    ("w = np.ones(4); i = np.array([0, 1]);  f = lambda x: x[i] * w[i]", "i[0] = 3"),
    ("w = np.ones(8)[::2];  f = lambda x: x * w", "w[3] = 2"),
    ("w = np.ones(4);  f = lambda x: (x * w).sum()", "w.shape = (4, 1)"),
    ("w = np.ones(LARGE);  f = lambda x: (x[0] * w).sum()", "w = w * 2"),
    ("m = np.arange(4) < 2;  f = lambda x: x[m].sum()", "m[3] = True"),
    ("i = np.zeros(LARGE, int);  f = lambda x: pw.segment_sum(x[0] * pw.ones(LARGE), i).size", "i[5] = 2"),
]
ARRAYS = [
    "f = lambda x: (x[0] * w).sum()",
    "f = lambda x: x * w.sum()",
    "f = lambda x: x * w[0]",
    "f = lambda x: x * w[len(x) - 4]",
    "f = lambda x: x * w[:4]",
    "f = lambda x: (x[0] * (w + 1)).sum()",
    "f = lambda x: (x[0] * w).sum() + w.max()",
    "f = lambda x: x if w[0] > 1 else -x",
    "g = lambda x: (x * w).sum();  f = lambda x: g(x[0]) + g(1.0)",
    "g = lambda x, w: np.dot(x, w);  f = lambda x: g(x[0] * w, w) + g(w, w)",
    "d = {'w': w};  f = lambda x: x * sum(map(np.sum, d.values()))",
    "g = lambda a, b: a * b.sum();  f = lambda x: x * pw.vmap(g, (0, None))(w, w)[1]",
    "v = w[::-1];  f = lambda x: (x[0] * v).sum()",
]
CHANGES += [(f"w = np.ones({size});  {code}", "w[0] = 2") for size in ("4", "1000", "LARGE") for code in ARRAYS]


@each(("source", "change"), CHANGES)
def test_a_change_is_seen(source, change):
    names = load(source)
    compiled = pw.jit(names["f"])
    before = [compiled(X) for _ in range(3)][-1]
    exec(change, names)
    for _ in range(2):
        assert_allclose(compiled(X), names["f"](X))
    assert not np.array_equal(before, compiled(X))


def test_the_environment_and_files_are_read_again(monkeypatch, tmp_path):
    path = tmp_path / "k.npy"
    of_environment, of_file = pw.jit(lambda x: x * int(os.getenv("K"))), pw.jit(lambda x: x * np.load(path))
    for k in range(3):
        monkeypatch.setenv("K", str(k))
        np.save(path, k)
        assert of_environment(1) == of_file(1) == k


def test_a_module_that_the_function_imports_is_followed(monkeypatch):
    def f(x):
        from settings import k

        return x * k

    monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))
    compiled = pw.jit(f)
    for settings.k in range(3):
        assert compiled(1) == settings.k


def test_a_static_argument_that_is_changed():
    class Model:
        @pw.jit(static_argnums=0)
        def apply(self, x):
            return x * self.scale * self.weight.sum()

    model = Model()
    model.scale, model.weight = 1, np.ones(2)
    assert model.apply(1.0) == 2
    model.scale = 2
    assert model.apply(1.0) == 4
    model.weight += 1
    assert model.apply(1.0) == 8


STEADY = [
    "n = [0]\ndef f(x):\n n[0] += 1\n return x",
    "n = 0\ndef f(x):\n global n\n n += 1\n return x",
    "n = collections.Counter()\ndef f(x):\n n[x.shape] += 1\n return x",
    "o = NS(n=0, k=1, log=[])\ndef f(x):\n o.n += 1\n o.log.append(o)\n return x * o.k",
    "o = NS(shape=None)\ndef f(x):\n o.shape = x.shape\n return x",
    "log = logging.getLogger('test');  f = lambda x: log.info('traced') or print('traced', file=sys.stderr) or x",
    "log = io.StringIO();  f = lambda x: log.write('traced') and print('traced', file=log) or x",
    "f = lambda x: x * np.datetime64('2020-01-02').astype(int)",
    "f = lambda x: x * np.random.default_rng(0).normal()",
    "r = random.Random(); noisy = False;  f = lambda x: x * r.random() * time.time() if noisy else x",
    "d = {'a': 1, 'step': 0};  f = lambda x: x * d['a']\ndef between(): d['step'] += 1",
    "d = np.ones((2, 4)); i = 0;  f = lambda x: x * d[i].sum()\ndef between(): d[1] += 1",
    CLASS + " p = functools.partialmethod(m)\no = C(); f = lambda x: o.p(x)",
    "k = 1.5;  f = lambda x: x * k\ndef between():\n global k\n k = float(str(k))",
    CLASS + "o = C(); o.log = [];  f = lambda x: [o][0].m(x)\ndef between(): o.log += [0]; o.other = len(o.log)",
]
OPERANDS = [
    "f = lambda x: (x @ w).sum() / w.shape[1] / len(w)",
    "f = lambda x: (w.T @ x).sum() + np.dot(x, w[:, ::2]).sum() + (x[0] * w[1]).sum()",
    "f = lambda x: pw.asarray(w)[x.argmax()].sum()",
    "f = lambda x: x * w[1, :4]",
    "p = {'w': w}; g = lambda p, x: x @ p['w'];  f = lambda x: g(p, x).sum()",
    "p = [(w, w[0])]\ndef f(x):\n for a, b in p: y = x @ a + b\n return y.sum()",
    "p = [w];  f = lambda x: sum((x @ a).sum() * (i + 1) for i, a in enumerate(p))",
    "class C:\n def __call__(self, x): return (x @ self.w).sum()\nf = C(); f.w = w",
    "f = functools.partial(lambda x, data: (x @ data).sum(), data=w)",
    "g = pw.grad(lambda x, data: (x @ data).sum());  f = lambda x: g(x, w)",
    "g = lambda x, data: (x @ data).sum();  f = lambda x: pw.grad(g)(x, w)",
    "p = [w]\ndef f(x, p=p):\n while len(p): y, p = x @ p[0], p[1:]\n return y.sum()",
    "f = lambda x: pw.scan(lambda c, row: (c + row.sum(), None), x, w)[0]",
    "f = lambda x: pw.fori_loop(0, 2, lambda i, c: c + (x @ w).sum(), 0.0)",
]


@each("source", STEADY)
def test_what_no_result_depends_on_is_no_new_trace(source, traces):
    names = load(source)
    compiled = pw.jit(names["f"])
    for _ in range(3):
        compiled(X)
        names.get("between", int)()
    assert len(traces) == 1


@pytest.mark.skipif(sys.gettrace() is not None, reason="under a debugger, every array is compared")
@each("source", OPERANDS)
def test_a_large_operand_is_read_where_it_lies(source, traces):
    names = load(f"w = np.ones((4, 2 * LARGE));  {source}")
    compiled = pw.jit(names["f"])
    for _ in range(3):
        assert_allclose(compiled(X), names["f"](X))
        names["w"] += 1
    assert len(traces) == 1
    assert all(np.shares_memory(x, names["w"]) for x in traces[0].captured)


@each(
    "source",
    [
        "k = 0.5;  f = lambda x: x * (1 - k) + 3\ndef between():\n global k\n k *= 0.9",
        "k = 0;  f = lambda x: pw.fori_loop(0, 2, lambda i, c: c + k, x)\ndef between():\n global k\n k += 1",
        "w = np.ones(4);  f = lambda x: x * w + w.sum()\ndef between(): w[0] += 1",
        "w = np.ones(4);  f = lambda x: x * w\ndef between():\n global w\n w = w + 1",
    ],
)
def test_a_value_that_keeps_changing_compiles_twice(source, traces):
    names = load(source)
    compiled = pw.jit(names["f"])
    for _ in range(5):
        assert_allclose(compiled(X), names["f"](X))
        names["between"]()
    assert len({trace.program.text for trace in traces}) == 2


def test_a_call_reads_many_operands_where_they_lie():
    terms = [np.zeros(1000) for _ in range(12)]
    f = pw.jit(lambda x: sum(x * term for term in terms))
    for k in range(3):
        assert f(1.0)[0] == k
        terms[-1 - k] += 1


def test_a_small_operand_that_keeps_changing_is_traced_twice(traces):
    w = np.zeros(4)
    compiled = pw.jit(lambda x: x * w)
    for w[:] in range(5):
        assert_allclose(compiled(X), X * w)
    assert len(traces) == 2


STATEFUL = [
    "r = np.random.default_rng(0);  f = lambda x: x + r.normal()",
    "r = np.random.RandomState(0);  f = lambda x: x + r.rand(*x.shape)",
    "np.random.seed(0);  f = lambda x: x + np.random.normal()",
    "random.seed(0);  f = lambda x: x + random.gauss()",
    "from random import seed, random as draw; seed(0);  f = lambda x: x + draw()",
    "np.random.seed(0); from scipy import stats;  f = lambda x: x + stats.norm.rvs()",
    "import torch; torch.manual_seed(0);  f = lambda x: x + torch.rand(()).item()",
    "s = io.StringIO('1\\n2\\n3\\n4\\n');  f = lambda x: x + int(s.readline())",
    "s = io.BytesIO(b'1\\n2\\n3\\n4\\n');  f = lambda x: x + int(next(s))",
    "n = itertools.count();  f = lambda x: x + next(n)",
    "n = (i for i in range(9));  f = lambda x: x + next(n)",
    "n = list(range(9));  f = lambda x: x + n.pop()",
    "n = []\ndef f(x):\n n.append(0)\n return x + len(n)",
    "n = [0]; get = lambda: n[0]\ndef f(x):\n n[0] += 1\n return x + get()",
    "n = 0\ndef f(x):\n global n\n n += 1\n return x + n",
    "w = np.zeros(1)\ndef f(x):\n w[...] += 1\n return x + w[0]",
    "o = NS(mean=0.0)\ndef f(x):\n o.mean = 0.5 * o.mean + x\n return o.mean * 2",
    "d = {}\ndef f(x):\n old = d.get('last', 0.0)\n d['last'] = x * 3\n return x + old",
]
UNREPEATABLE = [
    "f = lambda x: x + time.perf_counter()",
    "from time import time_ns as clock;  f = lambda x: x + clock() % 10**9",
    "f = lambda x: x + datetime.datetime.now().microsecond",
    "f = lambda x: x + np.random.default_rng().normal()",
    "f = lambda x: x + random.Random().random()",
    "r = random.SystemRandom();  f = lambda x: x + r.random()",
]


@each("source", STATEFUL)
def test_state_advances_as_it_does_alone(source):
    def run(wrap):
        f = wrap(load(source)["f"])
        return [f(X) for _ in range(4)]

    assert_allclose(run(pw.jit), run(lambda f: f))


@each("source", UNREPEATABLE)
def test_clocks_and_entropy_are_read_at_each_call(source):
    compiled = pw.jit(load(source)["f"])
    assert len({compiled(X)[0] for _ in range(3)}) == 3


@each("now", ["np.datetime64('now')", "np.array('today', dtype='datetime64[D]')"])
def test_numpys_clock_is_read_at_each_call(now, traces):
    f = load(f"f = lambda x: x + {now}.astype(int)")["f"]
    compiled = pw.jit(f)
    compiled(X), compiled(X)
    assert len(traces) == 2
    with pytest.raises(TypeError, match="reads a clock"):
        pw.vmap(f)(X)


@each("source", STATEFUL + UNREPEATABLE)
@each("repeat", [lambda f: pw.scan(lambda c, x: (c, f(x)), 0.0, X), lambda f: pw.vmap(f)(X)], ids=["scan", "vmap"])
def test_a_function_that_is_traced_once_for_many_runs_has_no_state(source, repeat):
    with pytest.raises(TypeError, match=r"<string>:\d+: .* traced once however often it runs"):
        repeat(load(source)["f"])


@each(
    "use",
    [
        lambda f: pw.while_loop(lambda c: c < 5, f, 0.0),
        lambda f: pw.while_loop(lambda c: f(c) < 5, lambda c: c + 1, 0.0),
        lambda f: pw.fori_loop(0, 2, lambda i, c: f(c), 0.0),
        lambda f: pw.cond(True, f, abs, 0.0),
        lambda f: pw.grad(lambda x: (g := pw.custom_jvp(f), g.defjvps(None), g(x))[2])(0.0),
    ],
)
def test_no_kind_of_loop_or_branch_draws_once(use):
    with pytest.raises(TypeError, match="draws random numbers"):
        use(load(STATEFUL[0])["f"])


@each(
    ("start", "count", "read"),
    [("n = 0", "nonlocal n; n += 1", "n"), ("n = [0]", "n[0] += 1", "n[0]"), ("n = []", "n.append(0)", "len(n)")],
)
def test_a_count_of_steps_is_refused_if_the_function_reads_it(start, count, read):
    source = f"def f(x):\n {start}\n def g(i, c):\n  {count}\n  return c\n return pw.fori_loop(0, 3, g, x)"
    assert_allclose(pw.jit(load(source)["f"])(X), X)
    with pytest.raises(TypeError, match="the step of a loop changes something from outside"):
        pw.jit(load(f"{source} * {read}")["f"])(X)


@each("transform", [pw.jit, pw.jacfwd])
def test_no_export_has_one_draw_for_all_its_runs(transform, tmp_path):
    with pytest.raises(TypeError, match="an exported function draws random numbers"):
        transform(load(STATEFUL[0])["f"]).export(tmp_path / "libf.so", X)


def test_an_appended_value_reaches_its_list():
    losses = []
    f = pw.jit(lambda x: losses.append(x.sum()) or x)
    f(X), f(X * 2)
    assert losses == [10, 20]


def test_a_step_may_change_its_own_carry():
    def step(i, carry):
        carry["total"] = carry["total"] + carry["terms"].pop()
        carry["terms"].append(i * 1.0)
        return carry

    assert pw.fori_loop(0, 4, step, {"total": 0.0, "terms": [5.0]})["total"] == 8


def test_the_text_of_a_program_takes_only_the_functions_arguments():
    k, table = [1.0], np.ones(1000)
    f = pw.jit(lambda x: x * k[0] * table)
    for k[0] in (1.0, 2.0, 3.0):
        table += 1
        assert f(1.0)[0] == k[0] * table[0]
    assert f.ir(1.0).splitlines()[1].count("%arg") == 1


def test_a_step_may_fill_a_cache():
    cache = {}
    step = lambda c, x: (c, x * cache.setdefault("table", np.float64(2)))
    assert_allclose(pw.scan(step, 0.0, X)[1], X * 2)


def test_an_assigned_value_reaches_its_place(tmp_path):
    seen, total = {}, [0]

    @pw.jit
    def f(x):
        seen["hidden"] = x * 2, "label"
        total[0] += x.sum()
        return -x

    for k in (1, 2):
        assert_allclose(f(X * k), -X * k)
        assert (seen["hidden"][0].tolist(), seen["hidden"][1]) == ((X * 2 * k).tolist(), "label")
    assert total == [30]
    with pytest.raises(TypeError, match="cannot be exported"):
        pw.jit(load("d = {}\ndef f(x): d[0] = x * 2")["f"]).export(tmp_path / "libf.so", X)


def test_guards_keep_nothing_alive():
    class Model:
        def __init__(self):
            self.weight, self.compiled = np.ones(20_000), pw.jit(lambda x: (x * self.weight).sum())

    model = Model()
    model.compiled(1.0)
    old, model.weight = weakref.ref(model.weight), np.zeros(20_000)
    assert model.compiled(1.0) == 0
    dead = weakref.ref(model)
    gc.collect()
    assert old() is None
    del model
    gc.collect()
    assert dead() is None


def test_threads_see_their_own_changes():
    local, wrong = threading.local(), []
    compiled = pw.jit(lambda x: x * local.k)

    def work(first):
        for local.k in range(first, first + 30):
            wrong.extend([local.k] * int(compiled(1) != local.k))

    threads = [threading.Thread(target=work, args=(100 * i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong

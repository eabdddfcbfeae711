"""Past a limit, the refusal is quick and clear. A bad cache only costs time."""

import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import IS_SANITIZED
from program import PW_RUN
from test_files import ADD, tower

pytestmark = pytest.mark.slow

ONES = ["--input", "300x300xf32=1", "--input", "1x1xf32=2"]
ALIASES = "!t0 = f32\n" + "".join(f"!t{i + 1} = tuple<!t{i}>\n" for i in range(99_999)) + "func.func @main(!t99999)"


def run_capped(folder, program, flags, limits=(), **options):
    def cap():
        for kind, limit in limits:
            resource.setrlimit(kind, (limit, limit))

    command = [PW_RUN, "-", *flags]
    return subprocess.run(command, input=program, capture_output=True, text=True, cwd=folder, preexec_fn=cap, **options)


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer needs all of the address space")
@pytest.mark.parametrize(
    ("program", "flags", "message"),
    [
        (tower(60, 2), ["--input", "f32=1"], "ops"),
        (tower(60, 2), ["--input", "f32=1", "--grad", "0"], "ops"),
        (tower(60, 2), ["--input", "f32=1", "--target", "reference"], "ops"),
        (tower(3000, 1), ["--input", "f32=1"], "deep"),
        ("module attributes {a.b = " + "[" * 200_000, [], "brackets nest more than 256 deep"),
        ("!t = " + "tuple<" * 200_000, [], "brackets nest more than 256 deep"),
        (ALIASES, [], "aliases nest more than 4096 deep"),
        (ADD, ["--input", "30000x1xf32=1", "--input", "1x30000xf32=1"], "not enough memory"),
        (
            ADD,
            ["--input", "30000x1xf32=1", "--input", "1x30000xf32=1", "--target", "cuda-sim"],
            "not enough GPU memory",
        ),
    ],
    ids=range(9),
)
def test_a_refusal_takes_little_time_and_memory(program, flags, message, tmp_path):
    done = run_capped(tmp_path, program, flags, [(resource.RLIMIT_AS, 1 << 30), (resource.RLIMIT_CPU, 10)])
    assert (done.returncode, "error: " in done.stderr) == (1, True)
    assert message in done.stderr


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer needs all of the address space")
def test_derivatives_stop_growing_at_the_limit(tmp_path):
    """Their size is known only once they are written, which takes seconds."""
    program = tower(40, 1, "pw.grad @f{}(%x) wrt [0] : (!s) -> (!s, !s)").replace("%y0#0", "%y0#1")
    program = program.replace("return %x", "%a = pw.tanh %x : !s\n%b = pw.pow %x, %a : !s\nreturn %b")
    done = run_capped(tmp_path, program, ["--input", "f32=1"], [(resource.RLIMIT_AS, 1 << 30)], timeout=120)
    assert (done.returncode, "has more than 500000 ops" in done.stderr) == (1, True)


def test_a_full_disk_does_not_stop_a_run_that_only_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("PW_CACHE_DIR", "cache")
    done = run_capped(tmp_path, ADD, [*ONES, "--expect", "300x300xf32=3"], [(resource.RLIMIT_FSIZE, 500)])
    assert (done.returncode, list(tmp_path.rglob("llvmcache-*"))) == (0, [])


@pytest.mark.parametrize("cache", ["100% shared", "/proc/self/read-only", "file"])
def test_a_contended_or_unusable_cache_gives_right_results(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PW_CACHE_DIR", cache)
    (tmp_path / "file").touch()
    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(lambda _: run_capped(tmp_path, ADD, [*ONES, "--expect", "300x300xf32=3"]), range(12))
    assert [done.stderr for done in runs if done.returncode] == []
    assert len(list(Path(tmp_path).glob("*/llvmcache-*"))) == (cache == "100% shared")

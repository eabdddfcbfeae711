"""How many threads a call takes, whose they are, and where they may run."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pw

CORES = len(os.sched_getaffinity(0))
pytestmark = [pytest.mark.slow, pytest.mark.skipif(CORES < 2, reason="one core needs no workers")]

START = """
import ctypes, os, time, numpy as np
cores = os.sched_getaffinity(0)
os.sched_setaffinity(0, cores := set(sorted(cores)[:2]))

def threads():
    return set(map(int, os.listdir("/proc/self/task")))

def start_workers(convert=np.asarray):
    import pw
    x, f = convert(np.ones(1 << 20, "f4")), pw.jit(lambda x: pw.sin(x))
    f.ir(x)
    before = threads()
    f(x)
    # A thread that compiled may take a moment to end.
    time.sleep(0.2)
    return threads() - before
"""


def run(program, **settings):
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = inherited | {"OPENBLAS_NUM_THREADS": "1"} | settings
    command = [sys.executable, "-c", START + textwrap.dedent(program)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_number_follows_openmps_settings_and_a_childs_own():
    program = """
        def count_in_child(change):
            if not os.fork():
                change()
                print(len(start_workers()), flush=True)
                os._exit(0)
            os.wait()

        print(len(start_workers()), flush=True)
        del os.environ["OMP_NUM_THREADS"]
        count_in_child(lambda: os.sched_setaffinity(0, {min(cores)}))
        count_in_child(lambda: os.environ.update(OMP_THREAD_LIMIT="1"))
        for value in ["2,1", "64", "0", "many"]:
            count_in_child(lambda: os.environ.update(OMP_NUM_THREADS=value))
        import pw
        count_in_child(lambda: (os.environ.update(OMP_NUM_THREADS="1"), pw.set_threads(2)))
    """
    assert run(program, OMP_NUM_THREADS="1") == ["0", "0", "0", "1", "1", "1", "1", "1"]


def test_the_number_follows_a_mask_that_changes():
    program = """
        os.sched_setaffinity(0, {min(cores)})
        print(len(start_workers()))
        os.sched_setaffinity(0, cores)
        print(len(start_workers() | start_workers()))
    """
    assert run(program) == ["0", "1"]


@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "close"}, {"OMP_PLACES": "threads"}])
def test_workers_have_the_cores_that_openmp_took_from_the_main_thread(setting):
    program = """
        ctypes.CDLL("libgomp.so.1")
        print(len(os.sched_getaffinity(0)), [os.sched_getaffinity(worker) for worker in start_workers()] == [cores])
    """
    assert run(program, **setting) == ["1", "True"]


def test_a_compiled_library_works_beside_a_bound_openmp(tmp_path):
    pw.jit(lambda x: pw.sin(x)).export(tmp_path / "libwave.a", np.ones(1 << 20, "f4"), name="main")
    source = """
        #include "libwave.h"
        #include <omp.h>
        #include <stdlib.h>
        static float x[1 << 20], y[1 << 20];
        int main(void) { return omp_get_num_places() < 2 || wave_main(x, y) || system("ls /proc/$PPID/task"); }
    """
    command = ["cc", "-fopenmp", "-xc", "-", "-I.", "-L.", "-lwave", "-o", "host"]
    subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)
    settings = {"OMP_PROC_BIND": "close", "OMP_NUM_THREADS": "2", "PATH": os.defpath}
    assert len(subprocess.check_output(tmp_path / "host", env=settings).split()) == 2


def test_tensors_run_on_the_openmp_that_pytorch_uses(tmp_path):
    """The preloaded library counts the parallel regions, and passes them on."""
    source = """
        #include <dlfcn.h>
        int regions;
        void GOMP_parallel(void *work, void *data, unsigned threads, unsigned flags) {
          ++regions;
          ((__typeof__(&GOMP_parallel))dlsym(RTLD_NEXT, "GOMP_parallel"))(work, data, threads, flags);
        }
    """
    library = tmp_path / "libcounting.so"
    command = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    program = """
        import torch
        torch.set_num_threads(2)
        torch.ones(1 << 20).exp()
        regions = ctypes.c_int.in_dll(ctypes.CDLL(None), "regions")
        before = regions.value
        print(len(start_workers(torch.from_numpy)), regions.value - before)
    """
    assert run(program, LD_PRELOAD=str(library), OMP_PROC_BIND="close", OMP_NUM_THREADS="1") == ["0", "1"]


def test_threads_compile_at_once(monkeypatch):
    monkeypatch.setenv("PW_CACHE_DIR", "")
    x = np.linspace(0, 1, 50)

    def differentiate(power):
        return pw.jit(pw.grad(lambda x: (pw.sin(x) * x**power).sum()))(x)

    with ThreadPoolExecutor(4) as pool:
        for power, found in enumerate(pool.map(differentiate, range(1, 17)), 1):
            np.testing.assert_allclose(found, np.cos(x) * x**power + power * np.sin(x) * x ** (power - 1))

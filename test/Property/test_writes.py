"""A write that fails or is killed destroys nothing and leaves nothing."""

import contextlib
import io
import os
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from program import PW_RUN
from test_files import ADD, OLD

pytestmark = pytest.mark.slow

BIN = Path(PW_RUN).parent
RUN = [PW_RUN, "-", "--input", "300x300xf32=1", "--input", "1x1xf32=2"]
AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def run(folder, *command, limit=None, **options):
    cap = limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1])))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, input=ADD, text=True, cwd=folder, preexec_fn=cap, timeout=120, **options)


def repeat_argument(times):
    types, values = ", ".join(["tensor<?xf32>"] * times), ", ".join(["%x"] * times)
    return f"func.func @main(%x: tensor<?xf32>) -> ({types}) {{ return {values} : {types} }}"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("last", ["", ".", "new/", "absent/x.npy", "keep.npy/x", "n" * 300, "loop", "/dev/full"])
def test_one_bad_output_leaves_the_others_as_they_were(last, tmp_path):
    (tmp_path / "keep.npy").write_bytes(OLD)
    (tmp_path / "loop").symlink_to("loop")
    done = run(tmp_path, *RUN, "--grad=0,1", "--output", "keep.npy", "--output", "new.npy", "--output", last)
    assert (done.returncode, "error: cannot write " in done.stderr) == (1, True)
    assert contents(tmp_path) == {"keep.npy": OLD}


def refuse_calls(names, folder, monkeypatch):
    """Makes the file system one that lacks these functions."""
    source = "#include <errno.h>\n" + "".join(f"int {name}() {{ errno = EINVAL; return -1; }}" for name in names)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "plain.so"], input=source.encode(), cwd=folder, check=True
    )
    monkeypatch.setenv("LD_PRELOAD", str(folder / "plain.so"))


@pytest.mark.parametrize("lacking", [[], ["renameat2"], ["renameat2", "link"]], ids=str)
def test_a_late_failure_brings_the_old_outputs_back(lacking, tmp_path, tmp_path_factory, monkeypatch):
    """While pw-run waits for the pipe, its drafts are written, and a folder takes the place of the last."""
    (tmp_path / "keep.npy").write_bytes(OLD)
    refuse_calls(lacking, tmp_path_factory.mktemp("mock"), monkeypatch)
    os.mkfifo(tmp_path / "pipe")
    outputs = [f"--output={name}" for name in ("keep.npy", "new.npy", "pipe", "late")]
    (tmp_path / "p.mlir").write_text(repeat_argument(4))
    command = [PW_RUN, "p.mlir", "--input=99999xf32=1", *outputs]
    with (
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process,
        open(tmp_path / "pipe", "rb") as pipe,
    ):
        (tmp_path / "late").mkdir()
        (tmp_path / "p.mlir").unlink()
        pipe.read()
        assert b"error: cannot write late: Is a directory" in process.stderr.read()
    assert contents(tmp_path) == {"keep.npy": OLD}
    run(tmp_path, *RUN, "--grad=1", "--output=keep.npy", "--output=new.npy")
    assert (sorted(contents(tmp_path)), np.load(tmp_path / "keep.npy")[0, 0]) == (["keep.npy", "new.npy"], 3)


@pytest.mark.parametrize(
    "command",
    [
        [*RUN, "--output", "old.npy"],
        [*RUN, "--output", "old.npz"],
        [BIN / "pw-opt", "--pw-cpu-pipeline", "-o", "old.mlir"],
        [BIN / "pw-compile", "-", "--cpu=native", "-o", "old.a"],
        [BIN / "pw-compile", "-", "--cpu=native", "-o", "old.so"],
    ],
    ids=lambda command: command[-1],
)
def test_a_full_disk_keeps_the_old_output_and_spares_the_cache(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PW_CACHE_DIR", "cache")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = {command[-1]: OLD, "old.h": b"/* Written by pw-compile. */"}
    for name, old in before.items():
        (tmp_path / name).write_bytes(old)
    done = run(tmp_path, *command, limit=(resource.RLIMIT_FSIZE, 500))
    assert (done.returncode, contents(tmp_path)) == (1, before)
    assert "error: cannot write " in done.stderr and "File too large" in done.stderr
    assert [path for path in tmp_path.rglob("*") if path.name.startswith((".pw-", "pw-", "llvmcache-"))] == []


def test_a_header_that_pw_did_not_write_is_kept(tmp_path):
    command = BIN / "pw-compile", "-", "--cpu=native", "-o", "model.o"
    assert [run(tmp_path, *command).returncode for _ in range(2)] == [0, 0]
    (tmp_path / "model.h").write_bytes(OLD)
    before = contents(tmp_path)
    assert "error: the library's header would replace model.h" in run(tmp_path, *command).stderr
    assert contents(tmp_path) == before


def test_a_library_is_not_replaced_without_its_header(tmp_path):
    (tmp_path / "libx.a").write_bytes(OLD)
    (tmp_path / "libx.h").mkdir()
    assert "cannot write libx.h: it is a folder" in run(tmp_path, BIN / "pw-compile", "-", "-o", "libx.a").stderr
    assert contents(tmp_path) == {"libx.a": OLD}


@pytest.mark.parametrize("command", [[BIN / "pw-opt"], [*RUN, "--explain", "--output", "x.npy"]], ids=["opt", "run"])
def test_a_full_standard_output_is_an_error(command, tmp_path):
    with open("/dev/full", "w") as full:
        done = run(tmp_path, *command, stdout=full)
    assert (done.returncode, "error: cannot write the output" in done.stderr, contents(tmp_path)) == (1, True, {})


def is_writing(process, folder):
    with contextlib.suppress(OSError):
        return any(str(folder) in os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir())


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_during_a_write_leaves_the_old_output_or_the_whole_new_one(sent, tmp_path):
    folder = tmp_path / "results"
    folder.mkdir()
    (tmp_path / "p.mlir").write_text(ADD)
    output = folder / "out.npy"
    command = [PW_RUN, "p.mlir", "--input", "8000x1xf32=1", "--input", "1x4000xf32=2", "--output", output]
    # The writer may be done before the signal comes, and that proves nothing.
    for _ in range(20):
        output.write_bytes(OLD)
        with subprocess.Popen(command, cwd=tmp_path) as process:
            while process.poll() is None and not is_writing(process, folder):
                time.sleep(0.001)
            process.send_signal(sent)
        if output.stat().st_size == len(OLD):
            break
        assert np.load(output).sum(dtype="f8") == 3 * 8000 * 4000
    assert (process.returncode, output.read_bytes()) == (-sent, OLD)
    with contextlib.suppress(OSError):
        # Where a draft need not have a name, not even SIGKILL leaves one.
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
        assert os.listdir(folder) == ["out.npy"]


def test_an_output_keeps_its_link_and_its_permissions(tmp_path):
    (tmp_path / "private.npy").touch(0o600)
    for link, target in {"old": "private.npy", "dangling": "made.npy"}.items():
        (tmp_path / link).symlink_to(target)
    assert run(tmp_path, *RUN, "--grad=1", "--output=old", "--output=dangling").returncode == 0
    assert (np.load(tmp_path / "private.npy")[0, 0], np.load(tmp_path / "made.npy")[0, 0]) == (3, 90_000)
    assert (tmp_path / "private.npy").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["dangling", "made.npy", "old", "private.npy"]


@AS_ROOT
def test_an_output_keeps_its_owner_its_group_and_its_access_list(tmp_path):
    output, name = tmp_path / "shared.npy", "system.posix_acl_access"
    output.touch()
    os.chown(output, 12345, 23456)
    # The owner and one other user may read, but not the group.
    entries = [(1, 6, -1), (2, 4, 777), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    with contextlib.suppress(OSError):
        os.setxattr(output, name, struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries))

    def access():
        status = output.stat()
        return status.st_uid, status.st_gid, status.st_mode, [os.getxattr(output, a) for a in os.listxattr(output)]

    before = access()
    run(tmp_path, *RUN, "--output", output)
    assert (np.load(output)[0, 0], access()) == (3, before)


def test_an_npz_can_go_to_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe.npz")
    (tmp_path / "p.mlir").write_text(repeat_argument(2))
    with subprocess.Popen([PW_RUN, "p.mlir", "--input=2xf32=1,2", "--output=pipe.npz"], cwd=tmp_path):
        received = (tmp_path / "pipe.npz").read_bytes()
    assert np.load(io.BytesIO(received))["arr_1"].tolist() == [1, 2]


def test_more_outputs_than_descriptors(tmp_path):
    (tmp_path / "p.mlir").write_text(repeat_argument(200))
    outputs = [f"--output={number}.npy" for number in range(200)]
    run(
        tmp_path,
        PW_RUN,
        "p.mlir",
        "--input=1xf32=2",
        "--target=reference",
        *outputs,
        limit=(resource.RLIMIT_NOFILE, 99),
    )
    assert [np.load(tmp_path / f"{number}.npy") for number in range(200)] == [2] * 200


def test_an_npz_is_one_that_numpy_reads(tmp_path):
    assert run(tmp_path, *RUN, "--grad=1", "--output=all.npz").returncode == 0
    with np.load(tmp_path / "all.npz") as archive:
        assert archive.files == ["arr_0", "arr_1"]
        np.testing.assert_array_equal(archive["arr_0"], np.full((300, 300), 3, "f4"), strict=True)
        assert archive["arr_1"].tolist() == [[90_000]]
    assert run(tmp_path, *RUN, "--grad=1", "--expect=all.npz").returncode == 0
    assert run(tmp_path, *RUN, "--grad=1", "--output=a.npy", "--output=b.NPZ").returncode == 0
    with np.load(tmp_path / "b.NPZ") as archive:
        assert {name: array.tolist() for name, array in archive.items()} == {"arr_0": [[90_000]]}


def test_the_cache_drops_old_drafts_and_entries_and_keeps_to_its_size(tmp_path, monkeypatch):
    cache = tmp_path / "100% cache"
    monkeypatch.setenv("PW_CACHE_DIR", str(cache))
    run(tmp_path, *RUN)
    [used] = cache.glob("llvmcache-*")
    old, large = (f"llvmcache-{digit * 64}" for digit in "01")
    dropped = {f"{old}.draft1": 1, old: 8 * 24, large: 1}
    kept = {f"{old}.draft2": 0, used.name: 8 * 24}
    foreign = ["notes", ".pw-1", ".pw-notes", "llvmcache-" + "A" * 40, "llvmcache.timestamp", "Thin-1.o", f"{old}.bak"]
    kept |= dict.fromkeys(foreign, 999)
    for name, age in (dropped | kept).items():
        (cache / name).touch()
        os.truncate(cache / name, 300 << 20 if name == large else (cache / name).stat().st_size)
        os.utime(cache / name, (time.time() - age * 3600,) * 2)
    run(tmp_path, *RUN)
    run(tmp_path, *RUN, "--fast-math")
    assert {name for name in dropped | kept if (cache / name).exists()} == set(kept)


def test_a_cache_entry_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("PW_CACHE_DIR", str(tmp_path))
    tmp_path.chmod(0o755)
    run(tmp_path, *RUN, umask=0)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]


@pytest.mark.parametrize("what", ["folder", "entry"])
@pytest.mark.parametrize("mode", [0o770, 0o1707, pytest.param(None, marks=AS_ROOT, id="another owner")])
def test_code_that_others_could_have_written_is_not_run(what, mode, tmp_path, monkeypatch):
    monkeypatch.setenv("PW_CACHE_DIR", str(tmp_path))
    run(tmp_path, *RUN)
    [entry] = tmp_path.iterdir()
    opened = tmp_path if what == "folder" else entry
    opened.chmod(mode) if mode else os.chown(opened, 12345, -1)
    # A use would renew the time, and a new compile replaces the entry.
    os.utime(entry, (1000, 1000))
    with entry.open() as planted:
        assert run(tmp_path, *RUN).returncode == 0
        status = os.fstat(planted.fileno())
    assert (status.st_mtime, status.st_nlink) == (1000, what == "folder")


def test_a_percent_sign_in_the_temporary_folder(tmp_path, monkeypatch):
    folder = tmp_path / "100%%"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    assert run(folder, BIN / "pw-compile", "-", "--cpu=native", "-o", "libx.so").stderr == ""
    assert sorted(os.listdir(folder)) == ["libx.h", "libx.so"]

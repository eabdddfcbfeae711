"""Configures lit for test/ and examples/. `--param build=DIR` names the build folder."""

import re
import shutil
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parent.parent
build = Path(lit_config.params.get("build", root / "build")).resolve()
cache = dict(re.findall(r"^(\w+):\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE))
llvm = cache["PW_LLVM_TOOLS"]

config.name = "pw"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
lit_config.maxIndividualTestTime = 600
config.test_source_root = config.test_source_root or str(root / "test")
config.test_exec_root = str(build / "lit" / Path(config.test_source_root).name)
config.environment["PATH"] = f"{build / 'bin'}:{llvm}:{config.environment['PATH']}"
config.environment |= {"PW_VERIFY": "1", "PW_CACHE_DIR": ""}
config.substitutions += [("%root", str(root)), ("%build", str(build)), ("%llvm", str(Path(llvm).parent))]

flags = set(Path("/proc/cpuinfo").read_text().split())
config.available_features |= flags & {"sse2", "avx2", "avx512vl"}
if not cache["PW_SANITIZE"]:
    config.available_features.add("unsanitized")
if shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc"):
    config.available_features.add("aarch64-emulator")
# NVIDIA's tools and headers are packages in requirements-dev.txt.
for cuda in root.glob(".venv/lib/python*/site-packages/nvidia/cu13"):
    config.substitutions.append(("%cuda", str(cuda)))

"""Configures lit for test/ and examples/. `--param build=DIR` names the build folder."""

from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parent.parent
build = Path(lit_config.params.get("build", root / "build")).resolve()
llvm = next(
    line.partition("=")[2] for line in (build / "CMakeCache.txt").read_text().splitlines() if "PW_LLVM_TOOLS:" in line
)

config.name = "pw"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = config.test_source_root or str(root / "test")
config.test_exec_root = str(build / "lit" / Path(config.test_source_root).name)
config.environment["PATH"] = f"{build / 'bin'}:{llvm}:{config.environment['PATH']}"
config.environment |= {"PW_VERIFY": "1", "PW_CACHE_DIR": ""}
config.substitutions += [("%root", str(root)), ("%build", str(build))]

flags = set(Path("/proc/cpuinfo").read_text().split())
config.available_features |= flags & {"sse2", "avx2", "avx512vl"}

"""Each example's RUN lines are a test."""

from pathlib import Path

config.test_source_root = str(Path(__file__).resolve().parent)
lit_config.load_config(config, str(Path(config.test_source_root).parent / "test/lit.cfg.py"))

"""The commands and programs in the manual. A plain block after commands holds lines that they print, in order."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import IS_SANITIZED, optimize
from program import PW_RUN

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/ops.md"})]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def list_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.skipif(IS_SANITIZED, reason="the manual links programs without a sanitizer")
@each_page
def test_commands_print_what_the_page_says(page, tmp_path):
    """Blocks that take minutes or other machines are marked `console`."""
    for name in ("examples", "include", "benchmarks", "test", ".venv"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(Path(PW_RUN).parents[1])
    script, lines, before = "set -e\n", [], ""
    for language, text in list_blocks(page):
        if language == "sh":
            script += text.replace("scripts/run", "build/bin/pw-run")
        elif not language and before == "sh":
            lines += text.splitlines()
        before = language
    done = subprocess.run(["bash"], input=script, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rest = done.stdout
    for piece in (piece.strip() for line in lines for piece in line.split("...")):
        assert piece in rest
        rest = rest[rest.index(piece) + len(piece) :]


@each_page
def test_programs_verify_and_links_lead_somewhere(page):
    for language, text in list_blocks(page):
        if language == "mlir" and "func.func @main" in text:
            assert "func.func @main" in optimize(text)
    for path, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text()):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

"""Every example in the README and the manual runs, and generated pages are up to date."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from drivers import require_opencl
from processes import ROOT

sys.path.insert(0, str(ROOT / "docs"))
import make_reference

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # This checkout's command, whether or not it is installed.
    shell = f'tnvm() {{ "{sys.executable}" -m tnvm "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__docs__"}
    for language, code in BLOCK.findall(page.read_text()):
        assert language in ("python", "sh", "text", "json"), (
            f"a block of '{language}' would not run"
        )
        if 'device="opencl' in code:
            require_opencl()
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        elif language == "sh":
            subprocess.run(["bash", "-ec", shell + code], env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_matches_its_tables():
    assert Path(make_reference.PAGE).read_text() == make_reference.text(), "run: make docs"

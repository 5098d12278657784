"""The report, as a browser sees it."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from siglearn.tasks import cancel
from tests.tasks.calls import write_call

NAME = "<b>mic & $x_$ é.wav"
PROBE = """<script>addEventListener("load", () => { document.title = JSON.stringify({
  widths: [...document.images].map(image => image.naturalWidth),
  headings: [...document.querySelectorAll("h2")].map(heading => heading.textContent),
  cells: [...document.querySelectorAll("td")].map(cell => cell.textContent),
  overflows: document.documentElement.scrollWidth > innerWidth,
}) })</script>"""


@pytest.fixture
def page():
    write_call()
    Path("mic.wav").rename(NAME)
    cancel("far.wav", NAME, "out.wav", report="report.html")
    return Path("report.html").read_text(encoding="utf-8")


def test_the_page_needs_nothing_from_outside(page):
    assert not re.search(r'(src|href)="(?!data:)|<script|<link|url\(', page)


def test_chromium_shows_four_figures_and_the_file_name_as_text(page, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium")
    Path("probed.html").write_text(page + PROBE, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={tmp_path}/profile"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium will not start as root without it
    command = [chromium, *flags, "--dump-dom", (tmp_path / "probed.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1]))
    assert seen["headings"] == [
        "Waveforms",
        "Echo reduction over time",
        "Spectrograms",
        "Learned echo path",
    ]
    assert seen["widths"] == [1300] * 4
    assert {NAME, "50.0 ms (found)"} <= set(seen["cells"])
    assert not seen["overflows"]

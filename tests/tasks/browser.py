"""Opening a report in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PROBE = """<script>addEventListener("load", () => { document.title = JSON.stringify({
  widths: [...document.images].map(image => image.naturalWidth),
  headings: [...document.querySelectorAll("h2")].map(heading => heading.textContent),
  cells: [...document.querySelectorAll("td")].map(cell => cell.textContent),
  overflows: document.documentElement.scrollWidth > innerWidth,
}) })</script>"""


def look_at(page):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium")
    Path("probed.html").write_text(page + PROBE, encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        f"--user-data-dir={Path.cwd()}/profile",
    ]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium will not start as root without it
    command = [chromium, *flags, "--dump-dom", Path("probed.html").resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1]))

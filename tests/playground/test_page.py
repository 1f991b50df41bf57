"""The playground started from the command line, in a real browser."""

import os
import re
import shutil
import socket
import subprocess
import sys

import matplotlib
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

BROWSER_PATH = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
TIMEOUT_MS = 120_000


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = sys.executable, "-m", "skda.playground", "--port", str(port)
    env = {**os.environ, "PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            assert any(f":{port}" in line for line in process.stdout)
            yield process, port
        finally:
            process.kill()


@pytest.mark.skipif(BROWSER_PATH is None, reason="needs Chromium or Chrome on the PATH")
def test_generated_code_reproduces_the_displayed_scores(server, capsys):
    process, port = server
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=BROWSER_PATH, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1500, "height": 2200})
        page.goto(f"http://127.0.0.1:{port}")
        code = page.locator("[data-testid=stCode]")
        expect(code).to_contain_text("shape='moons'", timeout=TIMEOUT_MS)
        expect(page.locator("img")).to_have_count(4)  # the data, the scores and two methods
        connections = psutil.Process(process.pid).net_connections()
        assert [c.laddr.ip for c in connections if c.status == "LISTEN"] == ["127.0.0.1"]

        page.get_by_text("blobs", exact=True).click()
        expect(code).to_contain_text("shape='blobs'", timeout=TIMEOUT_MS)
        page.get_by_role("slider", name="Target labels for each class").press("ArrowRight")
        expect(code).to_contain_text("with_few_labels(1)", timeout=TIMEOUT_MS)
        expect(page.locator("[data-testid=stException]")).to_have_count(0)
        table_text = page.locator("table").inner_text()
        script = code.inner_text()
        browser.close()

    matplotlib.use("agg")
    exec(script.removesuffix("plt.show()"), {})
    score_pattern = re.compile(r"\d\.\d{3}")
    assert score_pattern.findall(capsys.readouterr().out) == score_pattern.findall(table_text) != []

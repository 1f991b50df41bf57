"""Serve the playground on the loopback interface only."""

import argparse
from pathlib import Path

from streamlit.web import cli


def main() -> None:
    parser = argparse.ArgumentParser("python -m skda.playground", description=__doc__)
    parser.add_argument("--port", type=int, default=8501)
    options = {
        "server.port": parser.parse_args().port,
        "server.address": "127.0.0.1",
        "server.headless": "true",
        "server.fileWatcherType": "none",
        "browser.gatherUsageStats": "false",
        "client.toolbarMode": "minimal",
    }
    page = Path(__file__).with_name("_page.py")
    cli.main(["run", str(page), *(f"--{name}={value}" for name, value in options.items())])


if __name__ == "__main__":
    main()

"""Drives headless Chromium over its debugging pipe, so the browser test needs no package and no port."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 60
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]


class Page:
    """One tab. `events` holds what the browser has announced since the last `open`."""

    def __init__(self, browser: subprocess.Popen[bytes]) -> None:
        assert browser.stdin and browser.stdout
        self.requests, self.replies = browser.stdin, browser.stdout.fileno()
        self.unread = b""
        self.last_id = 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def receive(self) -> Any:
        while b"\0" not in self.unread:
            if not select.select([self.replies], [], [], PATIENCE_SECONDS)[0]:
                raise TimeoutError("Chromium stopped answering")
            chunk = os.read(self.replies, 1 << 20)
            if not chunk:
                raise EOFError("Chromium exited")
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, **params: object) -> Any:
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params}
        self.requests.write(json.dumps(request | self.session).encode() + b"\0")
        self.requests.flush()
        while (message := self.receive()).get("id") != self.last_id:
            self.events.append(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def announced(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, script: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{script}: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def open(self, path: Path, scheme: str = "light", width: int = 1100) -> None:
        size = {"width": width, "height": 800, "deviceScaleFactor": 1}
        self.call("Emulation.setDeviceMetricsOverride", mobile=False, **size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])
        self.events.clear()
        url = path.resolve(strict=True).as_uri()
        self.call("Page.navigate", url=url)
        loaded = "document.readyState === 'complete' && location.href"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.evaluate(loaded) != url:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{path} did not load")
            time.sleep(0.02)

    def each(self, selector: str, script: str) -> list[Any]:
        """The value of `script` for each matching element, which it knows as `e`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return list(self.evaluate(f"{elements}.map((e) => {script})"))

    def texts(self, selector: str) -> list[str]:
        return self.each(selector, "e.textContent")

    def click(self, selector: str) -> None:
        """Clicks with the mouse, so an element that is hidden or covered is missed."""
        x, y = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{ block: "center" }});
            const box = element.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2];
        }}""")
        mouse = {"x": x, "y": y, "button": "left", "clickCount": 1}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, **mouse)

    def fill(self, selector: str, text: str) -> None:
        self.each(selector, "(e.focus(), e.select())")
        self.call("Input.insertText", text=text)

    def screenshot(self, path: Path) -> None:
        self.evaluate("scrollTo(0, 0)")
        width, height = self.evaluate("[innerWidth, document.body.offsetHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        shot = self.call(
            "Page.captureScreenshot", clip=clip, captureBeyondViewport=True
        )
        path.write_bytes(base64.b64decode(shot["data"]))


@contextlib.contextmanager
def launch() -> Iterator[Page]:
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        raise FileNotFoundError("chromium is not on PATH; install it to run this test")
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as log:
        command = [program, *FLAGS, f"--user-data-dir={home}/profile"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")  # Chromium won't start as root with it on.
        browser = subprocess.Popen(
            # Chromium reads descriptor 3 and writes descriptor 4.
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {"HOME": home},
        )
        try:
            yield Page(browser)
        except (EOFError, OSError):
            log.seek(0)
            sys.stderr.write(log.read().decode(errors="replace"))
            raise
        finally:
            try:
                browser.communicate(
                    timeout=PATIENCE_SECONDS
                )  # It quits when the pipe closes.
            finally:
                browser.kill()

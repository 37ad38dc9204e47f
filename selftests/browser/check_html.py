#!/usr/bin/env python3
"""Tests the HTML reports in headless Chromium, as a reader would use them.

cargo run -p gate-formats --example sample -- DIR
python3 selftests/browser/check_html.py DIR [--screenshots]
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from chromium import Page, launch

ATTACK = "</script><script>window.injected = 1</script><!--<script><img src=x"
ESCAPED = r"&amp; red \x1b]0;title\x07 \x00 \u{202e}txet \u{2028} 🦀"


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"found {found!r}, wanted {wanted!r}")


def expect_in(text: str, *parts: str) -> None:
    expect([part for part in parts if part not in text], [])


def names(page: Page) -> list[str]:
    return [text.split("::")[-1] for text in page.texts(".opener")]


def expect_quiet(page: Page) -> None:
    """The page threw nothing, broke no policy and asked for no other file."""
    address = page.evaluate("location.href")
    expect(page.announced("Runtime.exceptionThrown"), [])
    expect(page.announced("Log.entryAdded"), [])
    requests = page.announced("Network.requestWillBeSent")
    expect({sent["request"]["url"] for sent in requests} - {"data:,"}, {address})


def check_overview(page: Page, folder: Path) -> None:
    page.open(folder / "run.html")
    expect(page.texts("h1"), ["Failed"])
    expect(page.texts("#facts dd")[0], "full")
    expect(page.texts("h2"), ["unit", "integration"])
    expect(names(page)[:3], ["TestRetry", "TestCreate", "TestWatch"])
    page.click("[data-order=Time] button")
    expect(names(page)[:3], ["TestWatch", "TestRetry", "TestRollback"])


def check_search_and_filters(page: Page, folder: Path) -> None:
    page.open(folder / "run.html")
    for query, wanted in [
        ("testroll", ["TestRollback"]),
        ("run-instances", ["TestCreate"]),
        ("FAIL: 0.41s", ["TestRetry"]),
        ("slow/thrice", ["TestRetry"]),
        ("nowhere", []),
    ]:
        page.fill("input", query)
        expect(names(page), wanted)
    expect(page.texts(".footer span"), ["Nothing matches."] * 2)
    page.fill("input", "")
    page.click(".filter.leak")
    expect(names(page), ["TestCreate"])
    page.click(".filter.skip")
    expect(names(page), ["TestCreate", "TestImages"])
    page.fill("input", "scan")
    expect(names(page), ["TestImages"])
    page.click(".filter.leak")
    page.click(".filter.skip")
    expect(names(page), ["TestWatch", "TestRegions", "TestImages"])


def check_details(page: Page, folder: Path) -> None:
    page.open(folder / "run.html")
    for name, parts in {
        "TestCreate": ["Nearest rule: gate.toml:12", "[[fake]]", "exit 97", "--- PASS"],
        "TestRetry": ["flaky: 1 of 2", "wants 3 calls", "jq is hidden", "POST api"],
        "TestRollback": ["process sleep 600"],
    }.items():
        page.fill("input", name)
        page.click(".opener")
        expect_in(page.texts(".details")[0], *parts)
        page.click(".opener")
        expect(page.texts(".details"), [])
    page.fill("input", "TestRetry")
    expect_in(page.texts("td.why")[0], "TestRetry/slow/thrice: retry_test.go")
    page.click(".opener")
    expect_in(page.texts(".details")[0], "TestRetry/slow/thrice", "1 not red")


def check_hostile_text(page: Page, folder: Path) -> None:
    for name in ("hostile.html", "hostile-isolation.html"):
        page.open(folder / name)
        page.each(".opener", "e.click()")
        for selector in ("#facts dd", ".opener", ".details", "pre", ".notice"):
            expect_in(page.texts(selector)[0], ATTACK, ESCAPED)
        expect(page.evaluate("window.injected"), None)
        expect(page.each("script, img", "e.tagName"), ["SCRIPT", "SCRIPT"])
        expect_quiet(page)


def check_large(page: Page, folder: Path) -> None:
    start = time.monotonic()
    page.open(folder / "large.html")
    expect(len(names(page)), 100)
    loaded = time.monotonic()
    expect(page.texts(".row .badge")[:5], ["fail"] * 4 + ["pass"])
    page.click(".more")
    expect(page.texts(".footer span"), ["600 of 10,000 shown"])
    typed = time.monotonic()
    page.fill("input", "case09876")
    expect(names(page), ["TestCase09876"])
    searched = time.monotonic() - typed
    print(
        f"   10,000 tests: {loaded - start:.2f} s to load, {searched:.2f} s to search"
    )


def check_isolation(page: Page, folder: Path) -> None:
    page.open(folder / "isolation.html")
    columns = ["aws-profile", "git-config", "live-queue", "locale", "time-zone"]
    expect(page.texts("th.poison"), columns)
    marks = "[...e.querySelectorAll('.cell')].map((c) => c.textContent || '.').join('')"
    expect(names(page), ["TestQueue", "TestCreate", "TestCommit", "TestDates"])
    expect(page.each(".row", marks), ["..●..", "●....", ".●...", "...●●"])
    expect(page.texts(".poisons code"), [*columns, "docker-socket"])
    page.fill("input", "locale")
    expect(names(page), ["TestDates"])
    page.fill("input", "")
    page.click(".filter.gated")
    page.click(".opener")
    expect_in(page.texts(".details")[0], "queue/task.yaml", "gate isolation TestQueue")


def check_themes_and_width(page: Page, folder: Path) -> None:
    for scheme, dark_page in (("light", False), ("dark", True)):
        page.open(folder / "run.html", scheme, width=400)
        red = "parseInt(getComputedStyle(e).{}.slice(4))"
        expect(page.each("body", red.format("backgroundColor"))[0] < 128, dark_page)
        expect(page.each("body", red.format("color"))[0] > 128, dark_page)
        expect(page.each("html", "e.scrollWidth <= e.clientWidth"), [True])


def save_screenshots(page: Page, folder: Path) -> None:
    for name, row in (("run", 2), ("isolation", 1)):
        for scheme in ("light", "dark"):
            page.open(folder / f"{name}.html", scheme)
            page.click(f".row:nth-child({row}) .opener")
            page.screenshot(folder / f"{name}-{scheme}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description="Tests the HTML reports in Chromium.")
    parser.add_argument("folder", type=Path, help="where the sample reports are")
    parser.add_argument("--screenshots", action="store_true", help="save some there")
    arguments = parser.parse_args()
    with launch() as page:
        for check in (
            check_overview,
            check_search_and_filters,
            check_details,
            check_hostile_text,
            check_large,
            check_isolation,
            check_themes_and_width,
        ):
            check(page, arguments.folder)
            expect_quiet(page)
            print("ok", check.__name__)
        if arguments.screenshots:
            save_screenshots(page, arguments.folder)


if __name__ == "__main__":
    main()

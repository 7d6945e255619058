"""The report in headless Chromium."""

import shutil

import numpy as np
import pytest
from signals import noise, save, speech

from torchse.evaluation.reporting.html import write_page
from torchse.evaluation.reporting.page import CLEAN, INPUT, Page

pytestmark = pytest.mark.extras
HOSTILE = "<img src=x onerror=alert(1)>&amp;{{7*7}}'\".wav"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page, which must then make no request, error or dialog."""
    page, events = browser.new_page(offline=True), []
    for kind in ("pageerror", "dialog", "console"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda r: r.url.startswith(("data:", "file:")) or events.append(r.url))

    def open_page(path):
        page.goto(path.as_uri())
        page.wait_for_selector("#files tbody tr")
        return page

    yield open_page
    page.close()
    assert events == []


def test_sorting_switching_and_hostile_names(cli, visit, tmp_path, out):
    names = [
        f"{kind}_{snr}dB/{name}"
        for kind in ("car", "hum")
        for snr in (0, 10)
        for name in ("a.wav", HOSTILE)
    ]
    for k, name in enumerate(names):
        save(tmp_path / "clean" / name, speech(6))
        save(tmp_path / "noisy" / name, speech(6) + noise(6, level=0.01 * (k + 1)))
        save(
            tmp_path / "enhanced" / name,
            speech(6) + noise(6, level=0.1 if k == 2 else 0.002 * (k + 1)),
        )
    cli(
        "evaluate",
        tmp_path / "clean",
        tmp_path / "enhanced",
        "--noisy",
        tmp_path / "noisy",
        "--out",
        out,
        "--metrics",
        "snr,stoi",
    )
    page = visit(out / "report.html")
    assert {"Paired differences", "By noise", "By SNR"} <= set(page.locator("h2").all_inner_texts())
    assert sorted(page.locator("#files tbody th").all_inner_texts()) == sorted(names)
    page.click("#files thead >> text=snr")
    assert page.inner_text("#files tbody th") == names[2]
    page.click("#files thead >> text=snr")
    assert page.inner_text("#files tbody th") == names[0]
    page.fill("#filter", "HUM_0")
    assert page.locator("#files tbody tr").count() == 2

    harmed = page.locator("h2:has-text('Most harmed') ~ .example").first
    assert harmed.locator("h3").inner_text().startswith(names[2])
    assert harmed.locator("button").all_inner_texts() == [INPUT, "enhanced", "clean"]
    assert harmed.locator("img").evaluate_all("all => all.every(image => image.naturalWidth)")
    harmed.locator(".picture").first.click()  # in the middle
    harmed.locator("button").nth(2).click()
    paused, times = zip(
        *harmed.locator("audio").evaluate_all("all => all.map(a => [a.paused, a.currentTime])"),
        strict=True,
    )
    assert paused == (True, True, False)
    assert 2.9 < times[0] <= times[2] + 0.05


def test_100_000_files(visit, tmp_path):
    rng, wave = np.random.default_rng(0), save(tmp_path / "a.wav", noise(30, 48000), 48000)
    files = [f"speaker{k // 100}/{rng.bytes(20).hex()}.wav" for k in range(100_000)]
    scores = {
        s: {f"m{k}": rng.normal(10, 5, len(files)) for k in range(11)} for s in (INPUT, "enhanced")
    }
    write_page(
        Page("big", files, scores, versions=lambda _: dict.fromkeys([*scores, CLEAN], [wave])),
        tmp_path / "r.html",
    )
    print(f"{(tmp_path / 'r.html').stat().st_size / 1e6:.1f} MB")
    assert (tmp_path / "r.html").stat().st_size < 20e6
    page = visit(tmp_path / "r.html")
    page.click("#files thead >> text=m3")
    assert page.inner_text("#range") == "1 to 50 of 100000"
    assert page.inner_text("#files tbody th") == files[scores["enhanced"]["m3"].argmin()]

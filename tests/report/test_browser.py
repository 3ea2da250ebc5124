import json
import os

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.report import save_html
from tests.support.optional import library, program

library("jinja2")
webdriver = library("selenium.webdriver")
CHROMIUM, DRIVER = program("chromium"), program("chromedriver")
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --disable-dev-shm-usage"
MARKUP = '</script></title><img src=x onerror="window.ran=1">{{ 7 * 7 }}'

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 30_000)
P = 0.3 * Y + 0.7 * RNG.random(len(Y))  # more distinct scores than the histogram keeps apart


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}", *["--no-sandbox"] * as_root]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    metrics = se.MetricSet([se.binary_metrics(), se.CalibrationError()])
    groups, periods = se.Grouped(metrics), se.Grouped(metrics)
    groups.update(Y, P, group=np.array([MARKUP, "plain"])[np.arange(len(Y)) % 2])
    periods.update(Y, P, group=np.datetime64("2024-01-01") + np.arange(len(Y)) % 9)
    path = tmp_path_factory.mktemp("page") / "report.html"
    save_html(groups, path, periods=periods, title=MARKUP, labels=("no", MARKUP), notes=[MARKUP])
    return path.as_uri()


def text(browser, selector):
    return browser.find_element("css selector", selector).text


def test_the_slider_gives_the_counts_of_its_threshold(browser, page):
    browser.get(page)
    keys, seen = webdriver.Keys, set()
    for presses in ("", keys.LEFT * 3, keys.PAGE_UP * 2, keys.HOME):
        browser.find_element("id", "slider").send_keys(presses)
        seen.add(threshold := float(text(browser, "#at")))
        counts = [int(text(browser, f"#{name}").replace(",", "")) for name in ("tn", "fp", "fn", "tp")]
        assert counts == sk.confusion_matrix(Y, threshold < P).ravel().tolist()
        assert float(text(browser, "#precision")) == pytest.approx(sk.precision_score(Y, threshold < P), abs=1e-4)
        assert float(text(browser, "#recall")) == pytest.approx(sk.recall_score(Y, threshold < P), abs=1e-4)
    assert len(seen) == 4
    browser.find_element("id", "slider").send_keys(keys.END)
    assert (text(browser, "#tp"), text(browser, "#precision")) == ("0", "undefined")


def test_the_page_asks_for_nothing_and_logs_no_error(browser, page):
    browser.get(page)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert {request["request"]["url"] for request in requests if request["documentURL"] == page} - {"data:,"} == {page}
    assert browser.get_log("browser") == []


def test_users_text_stays_text(browser, page):
    browser.get(page)
    for selector in ("h1", ".note", "#groups tbody th", "#confusion tbody tr:last-child th"):
        assert text(browser, selector) == MARKUP
    assert browser.execute_script("return [document.images.length, window.ran]") == [0, None]


@pytest.mark.parametrize("width", [500, 1400])
def test_every_section_is_drawn_within_the_window(browser, page, width):
    browser.set_window_size(width, 900)
    browser.get(page)
    for name in ("roc", "pr", "calibration", "periods"):
        assert browser.find_element("css selector", f"#{name} path.line").rect["width"] > 150
    assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from conftest import read_lines, run_json, serving

HOSTILE = '<img src=x onerror="document.title=1">'
DROPPED = (
    "bytes => { const own = new DataTransfer(); own.items.add(new File([new Uint8Array(bytes)], 'a')); return own }"
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture(params=[1200, 360], ids=["wide", "narrow"])
def page(browser, request):
    page, errors = browser.new_page(viewport={"width": request.param, "height": 800}), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    assert not errors
    page.close()


def has_loaded(locator):
    expect(locator).to_have_js_property("naturalWidth", 96)


def test_the_report_is_one_file_that_opens_with_the_answer(demo, page):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((demo / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text("Did my noisy and unlabelled data help?")
    expect(page.locator("#verdict tbody b").first).to_have_text("teacher")
    has_loaded(page.locator("#photos img").first)
    page.locator("#photos summary", has_text="question").first.click()
    expect(page.locator("#photos details[open] dd", has_text="?").first).to_be_visible()
    assert page.locator("#masks rect").count() > 8 and page.locator("#attention tbody").count() == 6
    assert [url for url in fetched if not url.startswith("data:")] == [page.url]


def test_a_photo_gets_captions_in_each_style_and_an_answer(demo, scenes, page):
    photo = scenes / "images/test-00001.png"
    with serving(demo) as url:
        page.goto(url)
        dropped = page.evaluate_handle(
            DROPPED,
            list(photo.read_bytes()),
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
        expect(page.locator("#caption")).to_contain_text(run_json("caption", demo, photo)[0]["caption"])
        page.select_option("#style", "question")
        expect(page.locator("#caption")).to_contain_text("?")
        page.fill("#question", "how many shapes are there?")
        page.keyboard.press("Enter")
        expect(page.locator("#answer")).to_contain_text(
            run_json("ask", demo, photo, "how many shapes are there?")[0]["answer"]
        )
        page.set_input_files("#file", scenes / "test.jsonl")
        expect(page.locator("#problem")).to_contain_text("not a JPEG")
        page.click("text=Review")
        expect(page.locator("#absent")).to_be_visible()


def test_a_review_by_keyboard_goes_least_certain_first_into_a_manifest(demo, first, page, tmp_path):
    lines = sorted(run_json("clean", "--run", demo, first("noisy.jsonl", 5)), key=lambda line: abs(line["score"]))
    lines[0]["original"] = HOSTILE
    (tmp_path / "cleaned.jsonl").write_text("".join(json.dumps(line) + "\n" for line in reversed(lines)))
    with serving(demo, "--review", tmp_path / "cleaned.jsonl", "--out", tmp_path / "reviewed.jsonl") as url:
        page.goto(f"{url}/review")
        expect(page.locator("#original")).to_have_text(HOSTILE)
        has_loaded(page.locator("#photo"))
        for key in ["k", "Enter", "d", "e"]:
            page.keyboard.press(key)
        expect(page.locator("#caption")).to_be_focused()
        page.keyboard.press("Control+a")
        page.keyboard.type("edited\n")
        expect(page.locator("#progress")).to_contain_text("4 of 5 done")
    reviewed = read_lines(tmp_path / "reviewed.jsonl")[::-1]
    assert [line["caption"] for line in reviewed] == [HOSTILE, lines[1]["caption"], None, "edited", lines[4]["caption"]]
    assert [line["reviewed"] for line in reviewed] == [True] * 4 + [False]


def test_ratings_are_blind_until_the_summary(demo, first, page, tmp_path):
    good, bad = first("test.jsonl", 6), tmp_path / "hostile.jsonl"
    bad.write_text("".join(json.dumps(line | {"caption": HOSTILE}) + "\n" for line in run_json("caption", demo, good)))
    with serving(demo, "--rate", bad, good, "--ratings", tmp_path / "ratings.jsonl") as url:
        page.goto(f"{url}/rate")
        for number in range(1, 7):
            expect(page.locator("#progress")).to_contain_text(f"This is number {number}")
            assert "hostile.jsonl" not in page.content()
            page.keyboard.type("14" if page.locator("fieldset p").first.inner_text() == HOSTILE else "41")
        expect(page.locator("#verdict")).to_contain_text("+3.00, on 6 photos")
        expect(page.locator("#models h3").first).to_contain_text("hostile.jsonl: mean 1.00")

"""The pages in a real Chromium."""

import pytest
from playwright.sync_api import expect

from craterlog_core.records import Evidence
from craterlog_store.opening import open_store
from craterlog_web import urls
from craterlog_web.access import Access
from tests.support.browser import link, visiting
from tests.support.logs import crater_log, make_classified
from tests.support.stores import stored
from tests.support.web import MARKUP, MISMATCH, hostile_run, id_of, pair, serving, small_run

RUN, HOSTILE = small_run(), hostile_run()
NOISE = "".join(f"[INFO] [stdout] the test says {n}\n" for n in range(11, 9998))
LONG = make_classified(
    "talker",
    "test-failed",
    experiment="pr-2",
    side="end",
    evidence=(Evidence(7000, "the test says 7000"),),
    log=crater_log("talker", NOISE),
)
# Each kind of page, about names that are long and full of markup.
EVERY_PAGE = [
    "/",
    urls.experiment(MARKUP),
    urls.experiment(MARKUP, section="compile-regression"),
    urls.group(MISMATCH, MARKUP),
    urls.build(HOSTILE[1].build.id),
    urls.build(HOSTILE[1].build.id, "diff"),
    urls.of_run("/retry", MARKUP, list_url="https://lists.example/1"),
    urls.of_run("/comparison", MARKUP, since="pr-1"),
    urls.of_run("/summary", MARKUP),
    urls.search("onerror"),
    "/fleet?window=all",
]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("browser") / "store.db", create=True) as store:
        stored(store, [*HOSTILE, LONG, pair("talker", experiment="pr-2")[0], *RUN])
        yield store


@pytest.fixture(scope="module")
def address(filled):
    with serving(filled) as client:
        yield str(client.base_url)


@pytest.fixture
def page(browser, address):
    with visiting(browser, address, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


def test_from_an_experiment_to_the_evidence_to_the_other_log_and_a_search(page):
    page.goto("/")
    link(page, "pr-1").click()
    expect(page.locator("#coverage")).to_contain_text("5 of 6 crates (83.3%) had a fair test")
    page.locator("#compile-regression").get_by_role("link").click()
    link(page, "basalt").click()

    evidence = page.locator(".evidence")
    expect(evidence).to_have_text("11error[E0308]: mismatched types")
    expect(evidence).to_be_in_viewport()
    expect(page.locator("#L5")).to_be_hidden()
    evidence.get_by_role("link").click()
    expect(page).to_have_url(f"/builds/{id_of(RUN, 'basalt', 'end')}#L11")

    link(page, "Start").click()
    expect(page.locator("#L11")).to_contain_text("Finished `dev` profile")
    link(page, "Difference").click()
    expect(page.locator(".only-end")).to_contain_text("expected `u32`, found `&str`")

    page.get_by_role("searchbox").fill("cuase:oom")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did you mean cause?")
    page.get_by_role("searchbox").fill('"mismatched types"')
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_text(["mismatched types"] * 5)
    link(page.locator(".facets"), "start").click()
    expect(page.locator(".hits .name")).to_have_text(["dacite 0.3.1"])
    link(page, "dacite").click()
    expect(page.locator(":target")).to_contain_text("mismatched types")


def test_a_group_is_stepped_through_and_its_issue_copied_from_the_keyboard(page):
    def press(key, address):
        page.keyboard.press(key)
        page.wait_for_url(f"**{address}")

    def build(crate, side="end"):
        return urls.build(id_of(RUN, crate, side))

    page.goto(urls.group(MISMATCH, "pr-1"))
    for key in "jjk":
        page.keyboard.press(key)
    press("Enter", build("agate"))
    press("j", build("basalt"))
    expect(page.locator(".stepper")).to_contain_text("2 of 3")
    press("o", build("basalt", "start"))
    press("d", build("basalt", "start") + "/diff")
    press("j", build("chert") + "/diff")
    press("k", build("basalt") + "/diff")
    press("d", build("basalt"))
    press("e", build("basalt") + "#L11")
    page.keyboard.press("x")
    expect(page.locator("#L5")).to_be_visible()
    press("u", "/groups/*#row-*")

    page.keyboard.press("c")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    issue = page.request.get(link(page, "This page as JSON").get_attribute("href")).json()["issue"]
    assert page.evaluate("navigator.clipboard.readText()") == issue["body"]
    page.keyboard.type("/jk")
    expect(page.get_by_role("searchbox")).to_have_value("jk")


def test_a_long_log_opens_at_its_evidence_and_lays_out_little_else(page):
    page.goto(urls.build(LONG.build.id))
    expect(page.locator("#L7000")).to_be_in_viewport()
    visible = "lines => [lines.length, lines.filter(line => line.checkVisibility()).length]"
    total, shown = page.locator(".line").evaluate_all(visible)
    assert total == 10_000
    assert shown < 200

    page.goto("/")
    page.goto(urls.build(LONG.build.id) + "#L3000")
    expect(page.locator("#L3000")).to_be_in_viewport()


def test_markup_is_shown_as_text_even_with_the_policy_off(browser, address):
    with visiting(browser, address, bypass_csp=True) as page:
        for path in [*EVERY_PAGE, urls.search(MARKUP + "("), urls.experiment(MARKUP + "?")]:
            page.goto(path)
            assert "<img src=x onerror=alert(1)>" in page.locator("main").inner_text(), path
            injected = "main :is(img, script, b, i), [href^=javascript], [onerror]"
            assert page.locator(injected).count() == 0, path
        page.goto(urls.build(HOSTILE[1].build.id))
        expect(page.locator("#L11 span")).to_have_text(MARKUP)
        expect(page.locator("#L12 span")).to_have_text("\\u202egnp.exe")
        page.goto(urls.build(HOSTILE[1].build.id, "log"))
        assert MARKUP in page.locator("pre").inner_text()


def test_every_page_fits_a_phone_in_the_dark_with_no_script(browser, address):
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    with visiting(browser, address, java_script_enabled=False, **phone) as page:
        for path in [*EVERY_PAGE, "/search", "/fleet", "/experiments/pr-1"]:
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        expect(page.locator("body")).to_have_css("background-color", "rgb(21, 21, 23)")


def test_a_shared_link_survives_signing_in(browser, filled):
    shared = urls.build(LONG.build.id, line=42)
    with (
        serving(filled, Access(token="correct-horse-battery")) as client,
        visiting(browser, str(client.base_url)) as page,
    ):
        page.goto(shared)
        page.get_by_label("Token").fill("correct-horse-battery")
        page.keyboard.press("Enter")
        expect(page.locator(":target")).to_have_text("42the test says 42")
        expect(page).to_have_url(shared)


@pytest.mark.parametrize("path", ["/", "/search", "/summary?experiment=pr-1"])
def test_no_box_clips_an_underscore(page, path):
    page.goto(path)
    for box in page.locator("input:visible").all():
        box.fill("___")
        with_it = box.screenshot()
        box.fill("   ")
        assert box.screenshot() != with_it


def test_a_difference_opens_at_its_failure_and_unfolding_keeps_the_error_in_view(page):
    page.goto(urls.build(LONG.build.id, "diff"))
    expect(page.locator(".evidence")).to_have_text("7000the test says 7000")
    expect(page.locator(".evidence")).to_be_in_viewport()
    link(page, "End").click()
    for _ in ("unfold", "fold"):
        page.wait_for_load_state()
        page.keyboard.press("x")
        expect(page.locator("#L7000")).to_be_in_viewport()

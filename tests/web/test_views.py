"""Every view, with markup wherever a person or a model can put text."""

from urllib.parse import quote

import httpx2
import pytest
from playwright.sync_api import expect
from support.browser import DESKTOP, PHONE, dialog, follow, node, press, status_of
from support.large import with_diff, with_trees
from support.marks import heavy
from support.script import RIGHT, SUBMIT, WRONG, Script, call, hand_in, put, spec

pytestmark = pytest.mark.needs("chromium")
MARKUP = """'"><img src=x onerror=alert(1) class=planted>{{7*7}}"""
FILE = f"{MARKUP}.py"
UNLABELLED = """[...document.querySelectorAll("main :is(input, select, textarea)")]
    .filter(c => c.checkVisibility() && !c.labels.length && !c.ariaLabel).length"""


def marked():
    tests = "from calc import double\n\ndef test_two():\n    assert double(3) == 6\n"
    raising = f"def double(n):\n    raise ValueError({MARKUP!r})\n"
    todo = call("todo", items=[{"text": MARKUP, "state": "DONE"}])
    split = call("fork", observed=MARKUP, tried="t", cause="c", directions=[MARKUP, "b"])
    script = Script().say("pm", spec(description=MARKUP, criteria=[MARKUP]), text=MARKUP)
    script.say("tester", put("tests/test_calc.py", tests), hand_in("test_two"))
    script.say(
        "main",
        todo,
        put("calc.py", raising),
        put(FILE, f"# </textarea>{MARKUP}\u202e\nimport calc"),
        SUBMIT,
    )
    script.say("main", split, text=MARKUP).say(
        "b1", put("calc.py", RIGHT), call("submit", summary=MARKUP)
    )
    script.say("b2", put("calc.py", WRONG), call("give_up", tried=MARKUP, suggestion=MARKUP))
    return script.say("coder/ask-1", call("answer", text=MARKUP))


@pytest.mark.parametrize("viewport", [PHONE, *heavy(DESKTOP)])
def test_markup_stays_text_and_no_view_is_wider_than_its_screen(service, browsers, viewport):
    run = service.begin(marked(), requirement=MARKUP)
    found = service.settled(run)
    main, b1, _ = (branch["snapshot"] for branch in found["branches"])
    room, file = f"/meetings/{found['meeting']}", quote(FILE)
    service.api.post(f"/api{room}/notes", text=MARKUP, branch="b1", path=FILE, line=1)
    service.api.post(f"/api{room}/questions", agent="b1", text=MARKUP)
    with_markup = [
        "/",
        *(
            f"/runs/{run}{rest}"
            for rest in ("", f"?node={b1}", f"?node={main}&panel=side", f"?q={file}")
        ),
        *(
            f"/runs/{run}/{rest}"
            for rest in ("messages", "meetings", "work?agent=coder/b1", "apply")
        ),
        *(f"{room}{rest}" for rest in ("", "?branch=main", "/changes", "/modules", "/questions")),
        *(f"{room}/evidence{rest}" for rest in ("", "?branch=main")),
        *(f"{room}/scratch?path={file}{rest}" for rest in ("", "&edit=1")),
        f"/snapshots/{b1}?path={file}",
        f"/snapshots/{main}/diff/{b1}",
        "/archive?text=planted",
    ]
    others = [f"/agents?run={run}", "/agents", "/cards", "/permissions", "/settings", "/workspace"]
    page = browsers.open(viewport=viewport)
    for path in with_markup + others:
        assert status_of(page, path) == 200, path
        page.evaluate("document.querySelectorAll('.part').forEach(p => p.scrollIntoView())")
        expect(page.locator("p.loading")).to_have_count(0)
        assert not page.locator(".planted").count(), path
        assert "<img src=x" in page.text_content("main") or path in others, path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        assert not page.evaluate(UNLABELLED), path
        for tab in page.locator(".tabs > [aria-current]:visible").all():
            box = tab.bounding_box()
            assert -1 <= box["x"] <= page.viewport_size["width"] - box["width"] + 1, path

    page.goto(f"{room}?branch=main")
    expect(page.locator(".failure")).to_contain_text("<img src=x")
    page.goto(f"/snapshots/{b1}?path={file}")
    expect(page.locator(".source")).to_contain_text("\\u202e")
    link = page.get_by_role("link", name="Download")
    raw = service.http.get(link.get_attribute("href"))
    assert (
        raw.text.startswith("# </textarea>") and raw.headers["content-disposition"] == "attachment"
    )
    assert raw.headers["content-type"] == "application/octet-stream"
    for fetch in (link.click, lambda: page.goto(str(raw.url))):
        with page.expect_download() as saved:
            fetch()
        assert saved.value.path().read_bytes() == raw.content
        assert saved.value.suggested_filename.endswith(".py")
    expect(page.locator("body")).to_have_text("The file is in your downloads.")
    assert status_of(page, f"/runs/{file}") == 404
    expect(page.locator("#problem")).to_contain_text("<img src=x")
    assert len(browsers.refusals()) == 1


@pytest.mark.heavy
def test_a_tree_of_2000_snapshots_is_folded_searched_panned_and_zoomed_by_keys(service, browsers):
    (run,) = with_trees(service, 2000)
    page = browsers.open(f"/runs/{run}")
    nodes, drawing = page.locator(".node"), page.locator(".drawing")
    search = page.get_by_placeholder("Search 2,000 snapshots")
    first = nodes.count()
    assert first < 50 and node(page, "start").bounding_box()["width"] > 140

    page.get_by_label("Unfold").first.press("Enter")
    expect(nodes).not_to_have_count(first)
    page.get_by_label("Fold main").press("Enter")
    expect(nodes).to_have_count(4)
    expect(page.get_by_label("Unfold main")).to_have_text("+1,996")

    search.fill("IDEA7x")
    search.press("Enter")
    expect(page.locator("#matches")).to_contain_text("1 match")
    expect(page.locator(".node.lit")).to_be_in_viewport()
    expect(page.get_by_label("Fold main")).to_be_attached()
    drawn = [box.bounding_box() for box in page.locator(".node .box").all()]
    assert not any(
        a is not b and a["y"] == b["y"] and 0 <= b["x"] - a["x"] < a["width"]
        for a in drawn
        for b in drawn
    )
    page.locator(".node.lit > a").first.press("Enter")
    expect(page.locator("#panel")).to_contain_text("Try idea7x.")

    before = drawing.bounding_box()
    page.locator("#tree").press("ArrowRight")
    assert drawing.bounding_box()["x"] == pytest.approx(before["x"] - 80, abs=0.1)
    canvas = page.locator("#tree").bounding_box()
    page.mouse.move(canvas["x"] + 50, canvas["y"] + 50)
    page.mouse.down()
    page.mouse.move(canvas["x"] + 130, canvas["y"] + 50)
    page.mouse.up()
    assert drawing.bounding_box()["x"] == pytest.approx(before["x"], abs=0.1)
    page.locator("#tree").press("+")
    assert drawing.bounding_box()["width"] == pytest.approx(before["width"] * 1.25, abs=1)


@pytest.mark.heavy
def test_a_diff_of_5000_lines_comes_in_pieces_and_a_line_has_an_address(service, browsers):
    room = f"/meetings/{with_diff(service, 5000)}/changes"
    page = browsers.open(f"{room}?file=table.py")
    expect(page.locator(".facts")).to_contain_text("+5,000")
    assert page.locator(".line").count() == 150
    page.locator(".part.tall").last.scroll_into_view_if_needed()
    expect(page.locator('[data-line="5000"] ins')).to_contain_text("15000")
    assert page.locator(".line").count() <= 1000
    page.goto(f"{room}?file=table.py&line=3210")
    expect(page.locator(".line.wanted")).to_be_in_viewport()
    expect(page.locator(".line.wanted")).to_contain_text("ROW_3210")


def test_settings_people_and_agents_are_managed_from_the_page(service, browsers):
    file = service.fm.home / "folkmoot.toml"
    before = file.read_text()
    file.write_text(f"# Ours.\n{before}[Suspension]\nTries = 2  # Enough.\n")
    page = browsers.open("/settings")
    page.get_by_label("Model").fill("nonsense")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("nonsense")
    assert "nonsense" not in file.read_text() and len(browsers.refusals()) == 1
    page.get_by_label("Model").fill("")
    page.get_by_label("Let a held step run").check()
    page.get_by_label("Its tries").fill("5")
    press(page, "Save")
    expect(page.locator(".toast")).to_contain_text("Saved")
    assert file.read_text().startswith("# Ours.") and "Tries = 5  # Enough." in file.read_text()
    assert service.api.get("/api/settings")["strategy"]["powers"] == ["risk"]
    file.write_text(before)

    page.get_by_label("Theme").select_option("dark")
    follow(page, "Agents")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    press(page, "Add an agent")
    dialog(page).get_by_label("Name").fill("helper")
    press(dialog(page), "Add")
    expect(page.get_by_label("It is shown this once")).not_to_be_empty()
    token = page.get_by_label("It is shown this once").input_value()
    press(dialog(page), "Done")
    assert httpx2.post(f"{service.url}/sign-in", json={"secret": token}).status_code == 401
    press(page, "Detach")
    press(dialog(page), "Detach")
    expect(page.locator("#agents")).to_contain_text("None is attached")

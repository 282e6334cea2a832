from pathlib import Path

import pytest
from folkmoot.runtime.harness import Harness
from link_checker.checker import DAY, LinkChecker
from link_checker.mender import LinkMender

CARDS = Path(__file__).parents[1]
PAGE = """# Shop

[Prices](guide.md#prices), [tax](guide.md#tax), [top](#shop), ![logo](logo.png),
[elsewhere](https://example.org/gone) and `[code](gone.md)`.
"""


@pytest.fixture
def checker():
    with Harness(LinkChecker, card=str(CARDS / "checker.toml")) as harness:
        yield harness


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "README.md").write_text(PAGE)
    (tmp_path / "guide.md").write_text("# Prices\n")
    return tmp_path


def alerts(task):
    observations = [entry for entry in task.thread if entry.kind == "observation"]
    return [entry.text for entry in observations if entry.by != "board"]


def test_it_reports_the_broken_links(checker, folder):
    task = checker.file_task("Check the links", type="links", folder=folder)
    assert task.status == "review"
    assert task.outputs["Broken links"].splitlines() == [
        "- `README.md` links to `guide.md#tax`: no such heading",
        "- `README.md` links to `logo.png`: no such file",
    ]


def test_it_checks_again_when_its_report_is_sent_back(checker, folder):
    task = checker.file_task("Check the links", type="links", folder=folder)
    (folder / "README.md").write_text("# Shop\n")
    task = checker.move_task(task.id, "working", "I have mended them.")
    assert task.outputs == {"Broken links": "No link is broken.\n"}


def test_it_declines_other_work_and_escalates_a_task_with_no_folder(checker):
    assert checker.file_task("Write a poem").attempts == 0
    assert "no folder" in checker.file_task("Check the links", type="links").reason


def test_after_a_report_is_accepted_it_tells_once_of_a_link_that_breaks(checker, folder):
    task = checker.file_task("Check the links", type="links", folder=folder)
    checker.move_task(task.id, "done")
    checker.skip(2 * DAY)
    assert alerts(checker.task(task.id)) == []

    (folder / "guide.md").write_text("# Costs\n")
    checker.restart()
    checker.skip(7 * DAY)
    [alert] = alerts(checker.task(task.id))
    assert "guide.md#prices" in alert and "logo.png" not in alert


def test_it_stops_watching_when_the_task_is_cancelled(checker, folder):
    task = checker.file_task("Check the links", type="links", folder=folder, risk="low")
    assert task.status == "done"
    checker.send_event("task.cancelled", task=task.id, project=task.project)
    (folder / "guide.md").unlink()
    checker.skip(2 * DAY)
    assert alerts(checker.task(task.id)) == []


def test_the_mender_follows_a_file_that_has_moved_and_gives_up_on_one_that_is_gone():
    with Harness(LinkMender, card=str(CARDS / "mender.toml")) as mender:
        files = {"README.md": "[Prices](guide.md#prices)", "docs/guide.md": "# Prices"}
        work = mender.assign("build", requirement="Mend the links.", files=files)
        assert work.fields["summary"] == "Links mended: 1."
        assert work.files["README.md"] == "[Prices](docs/guide.md#prices)"

        work = mender.assign("build", files={"README.md": "[Prices](guide.md)"})
        assert work.status == "gave_up"
        assert "guide.md" in work.reason

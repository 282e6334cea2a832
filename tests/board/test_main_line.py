"""The main line against real git repositories. No agent works here: a test writes each change."""

import random
import shutil

import pytest
from folkmoot.actors.board.main_line import accepting, reverting, syncing
from folkmoot.actors.board.main_line.records import AcceptedChange, all_changes
from folkmoot.actors.board.records import ACCEPTED_TREES, MainLine, Project
from folkmoot.actors.board.tasks.definition import TaskDefinition
from folkmoot.actors.board.tasks.entries import ENTRIES, Move
from folkmoot.actors.board.tasks.records import TASKS, CodeState, Task, TaskMetadata
from folkmoot.actors.runs.records import RUNS, Run
from folkmoot.actors.user_files.project_delivery import ProjectDelivery
from folkmoot.actors.user_files.requests import Deliver
from folkmoot.actors.verdicts.effects import VerdictInputRefs
from folkmoot.storage.content import trees
from folkmoot.storage.errors import Error
from folkmoot.storage.files import commits
from support.files import commit, git, write


def text(**changed):
    """Twenty lines. `l2="x"` replaces the second."""
    return "".join(changed.get(f"l{n}", f"This is line {n}") + "\n" for n in range(1, 21))


TEST = "def test_it():\n    assert first() == 1\n    assert first() != 2\n"
WORK = {"a.py": text(l2="first = 1"), "test_a.py": TEST}


class Line:
    """A project, with what the board and the operations would do to it."""

    def __init__(self, store, top, inside="", in_git=True):
        self.store = store
        self.top = top
        self.folder = write(top / inside, {"a.py": text(), "b.py": "other\n"})
        self.project = Project(id="app", path=str(self.folder))
        self.home = top.parent / "data"
        self.home.mkdir()
        if in_git:
            commit(top)

    def git(self, *arguments):
        return git(self.top, *arguments)

    def commit(self, files):
        write(self.folder, files)
        commit(self.top)

    def sync(self, undone=()):
        self.project.line = syncing.sync(self.store, self.home, self.project, undone)
        return self.project.line

    def edited(self, tree, files):
        edits = {
            name.encode(): None
            if content is None
            else trees.put_bytes(self.store, content.encode())
            for name, content in files.items()
        }
        return trees.update(self.store, tree, edits)

    def accept(self, task, files):
        line = self.sync()
        after = self.edited(line.tree, files)
        change = AcceptedChange(
            number=line.epoch + 1,
            task=task,
            title=f"Do {task}",
            before=line.tree,
            after=after,
            tests=[name.encode() for name in files if name.startswith("test_")],
        )
        self.project.line = accepting.added(self.store, line, change, after)

    def deliver(self, form="files", branch="", tasks=()):
        request = Deliver("app", form, branch, line=True, tasks=list(tasks), untested=True)
        delivered = ProjectDelivery(self.store, self.home, self.project, request, None).carry_out()
        self.sync(delivered.undone)
        return delivered

    def revert(self, task):
        plan = reverting.Reverter(self.store, self.sync(), None).plan([task])
        self.project.line = plan.line
        return plan

    def review(self, branch, files=None, *commands):
        """Commit to a delivered branch, and come back, with no sync in between."""
        self.git("switch", "-q", branch)
        for command in commands:
            git(self.folder, *command.split())
        self.commit(files or {})
        self.git("switch", "-q", "trunk")

    def squash(self, branch, delete=True):
        """Merge a branch as one commit whose message names nothing."""
        self.git("merge", "--squash", branch)
        commit(self.top)
        if delete:
            self.git("branch", "-D", branch)

    def states(self):
        return {change.name: change.state for change in all_changes(self.store, self.sync())}

    def files(self):
        listing = trees.files(self.store, self.sync().tree)
        return {p.decode(): trees.content(self.store, file).decode() for p, file in listing.items()}

    def is_the_folder(self):
        line = self.sync()
        return line.tree == line.origin and not line.conflicts


@pytest.fixture
def line(store, repo):
    return Line(store, repo)


@pytest.fixture
def sent(line):
    """One change, on the git branch `p1`."""
    line.accept("one", WORK)
    line.deliver("git-branch", "p1")
    return line


def test_new_commits_and_edits_come_in_beneath_what_waits(line):
    line.accept("one", WORK)
    line.commit({"a.py": text(l19="theirs")})
    line.git("mv", "a.py", "moved.py")
    write(line.folder, {"b.py": "mine\n"})
    expected = {"moved.py": text(l2="first = 1", l19="theirs"), "b.py": "mine\n", "test_a.py": TEST}
    assert line.files() == expected
    assert line.states() == {"one": "waiting"}


@pytest.mark.parametrize("form", ["files", "git-branch"])
def test_new_files_follow_a_renamed_folder(line, form):
    line.commit({"src/one.py": text(l1="one"), "src/__init__.py": ""})
    line.accept("one", {"src/new.py": "new = 1\n", "src/sub/__init__.py": ""})
    line.accept("two", {"src/sub/deep.py": "deep = 1\n"})
    line.git("mv", "src", "lib")
    line.commit({})
    line.deliver(form, "p1" if form == "git-branch" else "")
    if form == "git-branch":
        line.squash("p1")
    else:
        assert line.states() == {"one": "applied", "two": "applied"}
        line.commit({})
    assert line.states() == {"one": "delivered", "two": "delivered"}
    moved = {"lib/new.py", "lib/sub/__init__.py", "lib/sub/deep.py"}
    assert moved <= set(line.files()) and not (line.folder / "src").exists()
    line.revert("one")
    assert moved & set(line.files()) == {"lib/sub/deep.py"}


def test_a_new_file_conflicts_if_its_folder_went_to_two_places(line):
    line.commit({"src/one.py": "one = 1\n", "src/two.py": "two = 2\n"})
    line.accept("one", {"src/new.py": "new = 1\n"})
    shutil.rmtree(line.folder / "src")
    assert line.states() == {"one": "waiting"} and "src/new.py" in line.files()
    write(line.folder, {"left/one.py": "one = 1\n", "right/two.py": "two = 2\n"})
    assert line.states() == {"one": "conflict"}


@pytest.mark.parametrize("way", ["merge", "rebase", "cherry-pick", "squash"])
@pytest.mark.parametrize("inside", ["", "sub/folder"])
def test_a_branch_is_delivered_once_it_is_merged_in_any_way(store, repo, way, inside):
    line = Line(store, repo, inside)
    line.accept("one", WORK)
    line.deliver("git-branch", "p1")
    line.commit({"b.py": "theirs\n"})
    assert line.states() == {"one": "waiting"}
    line.squash("p1") if way == "squash" else line.git(way, "p1")
    assert line.states() == {"one": "delivered"} and line.is_the_folder()


REVIEWS = {
    "its own lines": [{"a.py": text(l2="first = int(True)")}],
    "a file dropped": [{}, "rm test_a.py"],
    "files renamed": [{}, "mv test_a.py test_first.py", "mv a.py first.py"],
    "another style": [{"a.py": text(l2="first=1"), "test_a.py": TEST.replace("    ", "\t")}],
}


@pytest.mark.parametrize("review", REVIEWS)
def test_a_squash_with_a_new_message_is_delivered_after_a_review(sent, review):
    sent.review("p1", *REVIEWS[review])
    sent.squash("p1")
    assert sent.states() == {"one": "delivered"} and sent.is_the_folder()


@pytest.mark.parametrize(("deleted", "state"), [(False, "delivered"), (True, "conflict")])
def test_work_of_which_no_line_is_left_is_known_by_its_branch_or_else_asked_about(
    line, deleted, state
):
    line.accept("one", {"a.py": text(l2="first = 1")})
    line.deliver("git-branch", "p1")
    line.review("p1", {"a.py": text(l2="something else")})
    line.squash("p1", delete=deleted)
    assert line.states() == {"one": state}


@pytest.mark.parametrize(
    ("theirs", "state"),
    [({"a.py": text(l2="first = 5")}, "conflict"), ({"test_a.py": TEST}, "waiting")],
)
def test_a_teammates_commit_is_not_taken_for_the_delivery(sent, theirs, state):
    sent.commit(theirs)
    assert sent.states() == {"one": state}


@pytest.mark.parametrize("squashed", [False, True])
def test_work_that_was_merged_and_reverted_in_git_does_not_come_back(sent, squashed):
    sent.git("branch", "old")
    sent.squash("p1") if squashed else sent.git("merge", "p1")
    sent.git("revert", "--no-edit", "HEAD")
    assert sent.states() == {"one": "delivered"} and "test_a.py" not in sent.files()
    sent.git("switch", "-q", "old")
    assert "test_a.py" not in sent.files()


def test_a_reset_or_another_branch_makes_delivered_work_wait_again(sent):
    sent.git("branch", "old")
    sent.git("merge", "p1")
    assert sent.states() == {"one": "delivered"}
    sent.git("switch", "-q", "old")
    assert sent.states() == {"one": "waiting"} and sent.files()["a.py"] == WORK["a.py"]
    sent.git("switch", "-q", "trunk")
    assert sent.states() == {"one": "delivered"}
    sent.git("reset", "-q", "HEAD~")
    assert sent.states() == {"one": "applied"}
    sent.git("reset", "-q", "--hard")
    assert sent.states() == {"one": "waiting"}


def test_applied_work_is_stashed_edited_and_committed(line):
    line.accept("one", WORK)
    line.deliver()
    assert line.states() == {"one": "applied"}
    line.git("stash")
    assert line.states() == {"one": "waiting"} and line.files()["a.py"] == WORK["a.py"]
    line.git("stash", "pop")
    write(line.folder, {"a.py": text(l2="first = int(True)")})
    assert line.states() == {"one": "applied"} and line.is_the_folder()
    write(line.folder, {"a.py": WORK["a.py"]})
    (line.folder / "test_a.py").unlink()
    assert line.states() == {"one": "applied"} and line.is_the_folder()
    line.commit({})
    assert line.states() == {"one": "delivered"} and line.is_the_folder()


def test_a_later_task_may_rewrite_or_remove_what_an_earlier_one_wrote(line):
    line.accept("one", {"a.py": text(l2="one"), "f": "f\n", "g": "g\n"})
    line.accept("two", {"a.py": text(l2="two")})
    line.accept("three", {"f": None})
    line.commit({"b.py": "theirs\n"})
    assert set(line.states().values()) == {"waiting"} and "f" not in line.files()
    chosen = line.deliver("git-branch", "some", tasks=["two"])
    assert [(c.name, c.needed) for c in chosen.changes] == [("one", True), ("two", False)]
    line.deliver("git-branch", "all")
    line.squash("all")
    assert set(line.states().values()) == {"delivered"} and line.is_the_folder()


def test_a_branch_has_a_commit_for_each_task_and_nothing_uncommitted(line):
    write(line.folder, {"a.py": text(l19="mine"), "notes": "mine\n"})
    line.accept("one", {"a.py": text(l2="one", l19="mine")})
    line.accept("two", {"c.py": "two\n"})
    line.deliver(tasks=["one"])
    delivered = line.deliver("git-branch", "p1")
    assert line.git("log", "--format=%s", "trunk..p1").splitlines() == ["Do two", "Do one"]
    assert line.git("show", "p1:a.py") == text(l2="one").strip()
    assert not delivered.tested and delivered.untested == ["a.py", "notes"]
    line.accept("three", {"notes": "three\n"})
    with pytest.raises(Error, match="three builds on changes to notes that are not committed"):
        line.deliver("git-branch", "p2")


def test_a_conflict_stands_until_its_markers_are_edited_out(line):
    line.accept("one", WORK)
    line.commit({"a.py": text(l2="first = 5")})
    assert line.sync().conflicts == ["one"] and line.files()["a.py"] == text(l2="first = 5")
    assert not line.deliver().written
    line.deliver("markers")
    assert line.states() == {"one": "marked"}
    line.deliver("undo")
    assert line.states() == {"one": "conflict"}
    line.deliver("markers")
    write(line.folder, {"a.py": text(l2="first = 6")})
    assert line.states() == {"one": "applied"} and line.is_the_folder()


def test_a_revert_of_delivered_work_takes_the_reviews_edits_and_spares_their_neighbours(sent):
    sent.git("merge", "p1")
    sent.commit({"a.py": text(l2="first = int(True)")})
    plan = sent.revert("one")
    assert plan.edited == ["a.py"] and plan.to_deliver
    assert sent.files() == {"a.py": text(), "b.py": "other\n"}
    sent.deliver("git-branch", "p2")
    sent.squash("p2")
    assert sent.states() == {"one": "delivered", "revert-one": "delivered"}

    sent.accept("two", {"b.py": "other\ntwo\n"})
    sent.deliver()
    sent.commit({"b.py": "other\ntwo\ntheirs\n"})
    assert not sent.revert("two").edited and sent.files()["b.py"] == "other\ntheirs\n"


def test_a_revert_is_due_only_if_the_branch_is_merged_after_all(sent):
    assert not sent.revert("one").to_deliver
    assert not sent.deliver("git-branch", "p2").commit
    sent.git("merge", "p1")
    assert sent.states() == {"one": "delivered", "revert-one": "waiting"}
    assert "test_a.py" not in sent.files()


def test_outside_git_an_undo_still_brings_work_back(store, repo):
    line = Line(store, repo, in_git=False)
    line.accept("one", WORK)
    line.deliver()
    line.accept("two", {"c.py": "two\n"})
    assert line.states() == {"one": "delivered", "two": "waiting"}
    line.deliver("undo")
    assert line.states() == {"one": "waiting", "two": "waiting"}
    with pytest.raises(Error, match="has no git commit"):
        line.deliver("git-branch", "p1")
    shutil.rmtree(repo)
    with pytest.raises(Error, match="There is no folder"):
        line.sync()


def test_a_sync_reads_nothing_of_what_is_delivered(sent, monkeypatch):
    sent.git("merge", "p1")
    closed = sent.sync().closed
    sent.commit({"b.py": "theirs\n"})
    read = []
    monkeypatch.setattr(sent.store, "get", lambda a, get=sent.store.get: read.append(a) or get(a))
    monkeypatch.setattr(commits, "between", None)
    assert sent.is_the_folder() and closed not in read


def test_a_line_that_an_earlier_release_stored_is_split_into_its_tasks(line, store):
    start = line.sync()
    first = line.edited(start.tree, WORK)
    second = line.edited(first, {"c.py": "two\n"})
    whole = line.edited(second, {"d.py": "Of a task that was cancelled.\n"})
    with store.write() as txn:
        for number, (id, base, tree) in enumerate([("z", start.tree, first), ("y", first, second)]):
            task = Task(
                id=id,
                project="app",
                scope=id,
                definition=TaskDefinition(title=id),
                meta=TaskMetadata(number=number, filed_by="", created=0, updated=number),
                code=CodeState(base=base, tree=tree, merged=True),
            )
            TASKS.put(txn, id, task)
    line.project.line = MainLine(start.tree, whole, epoch=1, head=start.head, tasks=3)
    line.commit(WORK | {"a.py": text(l2="first = int(True)")})
    assert line.states() == {"z": "delivered", "y": "waiting", "earlier-work": "waiting"}
    assert set(line.files()) == {"a.py", "b.py", "c.py", "d.py", "test_a.py"}


def test_an_earlier_releases_cancelled_and_renamed_work_can_be_reverted_by_itself(line, store):
    """`x` and `y` chose one name for their tests, and are delivered. `gone` was cancelled."""
    start = line.sync().tree
    x = {"x.py": "x = 1\n", "test_v.py": "assert x\n"}
    y = {"y.py": "y = 1\n", "test_v.py": "assert y\n"}
    line.commit(y | x | {"test_y_v.py": y["test_v.py"]})
    delivered = line.sync()
    whole = line.edited(delivered.tree, {"gone.py": "gone = 1\n"})
    codes = {
        "x": CodeState(base=start, tree=line.edited(start, x), merged=True),
        "y": CodeState(base=start, tree=line.edited(start, y), merged=True),
        "gone": CodeState(accepted_run="r"),
    }
    run = Run(id="r", test_inputs=VerdictInputRefs(start=delivered.tree))
    with store.write() as txn:
        for number, (id, code) in enumerate(codes.items()):
            task = Task(
                id=id,
                project="app",
                scope=id,
                status="done" if code.merged else "cancelled",
                definition=TaskDefinition(title=id),
                meta=TaskMetadata(number=number, filed_by="", created=0, updated=number),
                code=code,
            )
            TASKS.put(txn, id, task)
        ENTRIES.put(txn, "gone|1", Move(status="done", time=9))
        RUNS.put(txn, "r", run)
        ACCEPTED_TREES.put(txn, "r", whole)
    line.project.line = MainLine(delivered.tree, whole, epoch=2, head=delivered.head, tasks=1)
    assert line.states() == {"x": "delivered", "y": "delivered", "gone": "waiting"}
    line.revert("gone")
    assert not line.revert("y").edited
    assert set(line.files()) == {"a.py", "b.py", "x.py", "test_v.py"}


@pytest.mark.parametrize("seed", range(4))
def test_the_main_line_matches_a_model_whatever_people_do(line, seed):
    """Each task and each teammate sets a value of its own. The model is the values that stand."""
    chance = random.Random(seed)
    slots = [f"v{number}" for number in range(40)]
    chance.shuffle(slots)
    line.commit({"v.py": "".join(f"{slot} = 0\n\n\n" for slot in sorted(slots))})
    model = {}
    waiting = []
    delivered = {}  # The commit of each.

    def with_value(content, slot, value):
        lines = content.split("\n")
        return "\n".join(f"{slot} = {value}" if x.startswith(f"{slot} =") else x for x in lines)

    def set_in_folder(slot, value):
        return {"v.py": with_value((line.folder / "v.py").read_text(), slot, value)}

    for _ in range(16):
        step = chance.choice(["task", "task", "teammate", "send", "send", "throw", "revert", "git"])
        if step == "task":
            slot = slots.pop()
            work = with_value(line.files()["v.py"], slot, 1)
            line.accept(slot, {"v.py": work, f"test_{slot}.py": f"{slot}\nassert {slot}\n"})
            model[slot] = 1
            waiting.append(slot)
        elif step == "teammate":
            slot = slots.pop()
            line.commit(set_in_folder(slot, 2))
            model[slot] = 2
        elif step == "send" and waiting:
            slot = waiting.pop(chance.randrange(len(waiting)))
            model[slot] = chance.choice([1, 3])  # The second is a review's edit.
            if chance.random() < 0.3:
                line.deliver(tasks=[slot])
                line.commit(set_in_folder(slot, model[slot]))
            else:
                line.deliver("git-branch", slot, tasks=[slot])
                line.review(slot, set_in_folder(slot, model[slot]))
                line.squash(slot, delete=chance.random() < 0.5)
            delivered[slot] = line.git("rev-parse", "HEAD")
        elif step == "throw" and waiting:
            line.deliver()
            line.git("reset", "-q", "--hard")
            line.git("clean", "-qfd")
        elif step == "revert" and (waiting or delivered):
            slot = chance.choice([*waiting, *delivered])
            assert line.revert(slot).tasks == [slot]
            waiting.remove(slot) if slot in waiting else delivered.pop(slot)
            del model[slot]
        elif step == "git" and delivered:
            slot = chance.choice(list(delivered))
            line.git("revert", "--no-edit", delivered.pop(slot))
            del model[slot]
        if chance.random() < 0.5:  # Otherwise the next sync has several steps to take in.
            continue
        files = line.files()
        pairs = (each.split(" = ") for each in files["v.py"].split("\n") if each)
        assert {slot: int(value) for slot, value in pairs if value != "0"} == model
        tests = {name for name in files if name.startswith("test_")}
        assert tests == {f"test_{slot}.py" for slot in (*waiting, *delivered)}
        assert not line.project.line.conflicts

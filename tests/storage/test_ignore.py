"""What a scan keeps is what git keeps. The property test asks another git command than we do."""

import os
import random
import shutil
from contextlib import suppress

import pytest
from folkmoot.storage.content import trees
from folkmoot.storage.errors import Error
from folkmoot.storage.files import ignore, statcache
from folkmoot.storage.files.checkout import remove
from folkmoot.storage.files.scan import NOTHING, scan
from folkmoot.storage.files.user_folders import scan_user_folder
from folkmoot.storage.files.workspaces import Workspaces
from support.files import commit, git, picture, write
from support.marks import heavy
from test_store import names, tick, tree_of

FOLDERS = ("a", "b", "logs", "Build", "sp ace", "[x]")
FILES = ("x.py", "y.log", "Z.LOG", "keep.txt", "#n", "!n", ":(top)", "*", "é.py", "t ", "b\\c", "1")
PATTERNS = (
    *("*", "*/", "*.py", "*.log", "logs/**", "logs/", "logs/*", "logs/keep.txt", "keep.txt", "/a"),
    *("a/b", "**/b", "a/**/x.py", "/*.py", "build", "b/", "?.py", "[a-c]", "[!a]*", "[[:digit:]]"),
    *(
        "\\#n",
        "#n",
        "\\!n",
        "t\\ ",
        "x.py  ",
        "\\[x]",
        "\\*",
        "sp ace/",
        "pkg/sub/a",
        "/pkg/*/x.py",
    ),
)
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaA==\n-----END OPENSSH PRIVATE KEY-----\n"


def random_rules(dice):
    lines = [dice.choice(["", "", "!"]) + dice.choice(PATTERNS) for _ in range(dice.randint(0, 4))]
    if dice.random() < 0.15:
        lines = ["*", "!*/", *("!" + line for line in lines)]
    return dice.choice(["", "", "\ufeff"]) + dice.choice(["\n", "\r\n"]).join(lines)


def random_files(dice, count):
    def path():
        return "/".join([*dice.choices(FOLDERS, k=dice.randint(0, 3)), dice.choice(FILES)])

    return {path(): "x" for _ in range(count)}


def kept_by_git(folder):
    listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "-t")
    kept = set()
    for name in (line[2:] for line in listed.split("\0") if line):
        if (folder / name).is_dir():
            kept |= {f"{name.rstrip('/')}/{inner}" for inner in kept_by_git(folder / name)}
        else:
            kept.add(name)
    return kept


@pytest.fixture
def personal(tmp_path, monkeypatch):
    """The global ignore file, in its usual place."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return write(tmp_path, {"config/git/ignore": ""}) / "config/git/ignore"


def random_layout(dice, tmp_path, repo):
    """The top of a work tree, and the folder in it that is scanned."""
    prefix = dice.choice(["", "pkg/sub"])
    write(repo / prefix, random_files(dice, 5))
    commit(repo)
    git(repo, "config", "core.ignoreCase", dice.choice(["false", "false", "true"]))
    top = repo
    if dice.random() < 0.4:
        git(repo, "worktree", "add", "-q", top := tmp_path / "linked")
    return top, top / prefix


def change_rules(dice, repo, top, folder, personal):
    files = [personal, repo / ".git/info/exclude", top / ".gitignore", folder / ".gitignore"]
    files += [folder / name / ".gitignore" for name in ("a", "logs", "a/b")]
    files += [top / "pkg/.gitignore"]
    for file in dice.sample(files, 3):
        write(file.parent, {file.name: random_rules(dice)})


@pytest.mark.parametrize("seed", [*range(12), *heavy(*range(12, 50))])
def test_a_look_keeps_what_git_keeps(store, tmp_path, repo, personal, monkeypatch, seed):
    monkeypatch.setattr(statcache, "TICK_NS", 0)  # So that the second look relies on the first.
    dice = random.Random(seed)
    top, folder = random_layout(dice, tmp_path, repo)
    for name in dice.sample(["module", "clone"], dice.randint(0, 2)):
        commit(write(folder / name, random_files(dice, 3)))
        write(folder / name, random_files(dice, 8) | {".gitignore": random_rules(dice)})
        write(folder / name, {".git/info/exclude": random_rules(dice)})
        if name == "module":
            git(folder, "add", name)
    write(folder, random_files(dice, 25))
    for _ in range(3):
        change_rules(dice, repo, top, folder, personal)
        found = scan_user_folder(store, tmp_path, folder)
        assert set(names(store, found.tree)) == kept_by_git(folder)


def change_anything(dice, repo, personal):
    """Change a file, a folder, a rule or the index. Files are rewritten in place, times and all."""
    path = dice.choice(sorted(path for path in repo.rglob("*") if ".git" not in path.parts))
    move = dice.choice(["edit", "edit", "new", "remove", "link", "swap", "rules", "outer", "index"])
    if move == "edit":
        before = path.stat()
        path.write_text(dice.choice(["x", "y", "z", KEY]))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif move == "new":
        write(path.parent, random_files(dice, 2))
    elif move == "remove":
        remove(bytes(path))
    elif move == "link":
        path.symlink_to(path.rename(repo.with_name(f"moved{dice.random()}")))
    elif move == "swap":  # Renaming a folder changes no stamp of what it holds.
        other = dice.choice(sorted(set(path.parent.iterdir()) - {repo / ".git"}))
        aside = path.rename(repo.with_name(f"moved{dice.random()}"))
        other.rename(path)
        aside.rename(other)
    elif move == "rules":
        file = dice.choice([path.with_name(".gitignore"), *sorted(repo.rglob(".gitignore"))])
        file.write_text(random_rules(dice))
    elif move == "outer":
        personal.write_text(random_rules(dice))
    else:
        git(repo, *dice.choice([["add", "-Af"], ["read-tree", "--empty"]]))


@pytest.mark.parametrize("seed", [*range(8), *heavy(*range(8, 60))])
def test_what_was_seen_of_a_folder_never_changes_what_a_scan_finds(
    store, tmp_path, repo, personal, monkeypatch, seed
):
    monkeypatch.setattr(statcache, "TICK_NS", 0)
    dice = random.Random(seed)
    write(repo, random_files(dice, 40))
    write(repo, {f"{name}/.gitignore": random_rules(dice) for name in (".", "a", "logs/b")})
    commit(repo)
    git(repo, "add", "-Af")
    seen = statcache.UNSEEN
    for _ in range(15):
        tick(tmp_path)
        left_out = dice.choice([NOTHING, NOTHING, lambda path: path.endswith(b"/x.py")])
        afresh = scan(store, repo, ask_git=True, also_ignore=left_out)
        again = scan(store, repo, ask_git=True, also_ignore=left_out, seen=seen)
        assert (again.tree, again.files) == (afresh.tree, afresh.files)
        assert sorted(again.ignored) == sorted(afresh.ignored)
        assert set(again.skipped) == set(afresh.skipped)
        seen = again.seen
        with suppress(OSError):
            change_anything(dice, repo, personal)


@pytest.mark.parametrize("seed", [*range(6), *heavy(*range(6, 30))])
def test_a_look_outside_a_repository_keeps_what_git_would(store, tmp_path, repo, personal, seed):
    dice = random.Random(seed)
    write(repo, random_files(dice, 30))
    write(repo, {f"{name}/.gitignore": random_rules(dice) for name in (".", "a", "logs")})
    personal.write_text(random_rules(dice))
    write(tmp_path, {".gitignore": "*"})  # It is of no repository, so it does not count.
    before = picture(repo)
    found = scan_user_folder(store, tmp_path, repo)
    assert picture(repo) == before and not (repo / ".git").exists()
    git(repo, "init", "-q")
    assert set(names(store, found.tree)) == kept_by_git(repo)


@pytest.mark.parametrize("seed", [*range(12), *heavy(*range(12, 50))])
def test_a_workspace_keeps_the_new_files_that_git_would(store, tmp_path, repo, personal, seed):
    dice = random.Random(seed)
    top, folder = random_layout(dice, tmp_path, repo)
    for _ in range(2):
        change_rules(dice, repo, top, folder, personal)
    # The rules that a workspace has are those of its snapshot, and those around it.
    for inner in folder.glob("*/**/.gitignore"):
        git(folder, "add", "--force", inner)
    new = random_files(dice, 25)
    with Workspaces(store, tmp_path / "pool").lease(
        scan_user_folder(store, tmp_path, folder).tree
    ) as space:
        expected = kept_by_git(write(folder, new))
        for name in list(new)[:3]:
            write(space.path, {name: "x"})
            assert bool(space.save_file(name.encode(), (), folder)) == (name in expected)
        write(space.path, new)
        assert set(names(store, space.save((), folder).tree)) == expected


def test_the_ignore_file_that_the_settings_name_counts_outside_a_repository_too(
    store, tmp_path, repo, monkeypatch
):
    write(tmp_path, {"config": "[core]\nexcludesFile = ~/rules\n", "rules": "notes.txt\n"})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    write(repo, {"notes.txt": "", "a.py": "", "s/b.log": "", "s/.gitignore": "*.log"})
    assert names(store, scan_user_folder(store, tmp_path, repo).tree) == ["a.py", "s/.gitignore"]


def test_a_folder_that_its_repository_ignores_as_a_whole_can_be_chosen(store, tmp_path, repo):
    commit(write(repo, {".gitignore": "*", "scratch/a.py": "", "scratch/.env": ""}))
    assert names(store, scan_user_folder(store, tmp_path, repo / "scratch").tree) == ["a.py"]


def test_a_repository_that_git_cannot_read_is_not_taken_for_a_plain_folder(store, tmp_path, repo):
    commit(write(repo, {"a": "", "inner/b": ""}))
    commit(write(repo / "broken", {"c": ""}))
    write(repo, {"broken/.git/config": "[", "inner/.git": "gitdir: gone"})
    found = scan_user_folder(store, tmp_path, repo)
    assert names(store, found.tree) == ["a", "inner/b"]
    assert [skipped.path for skipped in found.skipped] == ["broken"]
    with pytest.raises(Error, match=r"Git cannot read the repository of .*bad config"):
        scan_user_folder(store, tmp_path, repo / "broken")


@pytest.mark.parametrize(
    ("stand_in", "said"), [("exec sleep 100", "took over"), ("echo Broken >&2", "Broken")]
)
def test_without_an_answer_from_git_nothing_is_stored(store, repo, monkeypatch, stand_in, said):
    monkeypatch.setattr(ignore, "PATIENCE", 0.1 if "sleep" in stand_in else 60)
    monkeypatch.setattr(ignore.git, "COMMAND", ("sh", "-c", stand_in))
    with pytest.raises(Error, match=said):
        scan(store, write(repo, {".gitignore": "a", "a": ""}))
    assert not list(store.uses.since(0))


def test_a_file_tool_meets_the_rules_of_the_moment_and_leaves_nothing_behind(store, tmp_path):
    workspaces = Workspaces(store, tmp_path / "pool")
    with workspaces.lease(tree_of(store, {".gitignore": "a"}), "coder") as space:
        write(space.path, {"b": ""})
        assert space.save_file(b"b")
        write(space.path, {".gitignore": "c"})
        space.save()
        write(space.path, {"a": "", "c": ""})
        assert space.save_file(b"a") and not space.save_file(b"c")
    workspaces.release("coder")
    assert list(workspaces.root.iterdir()) == [space.path]


def test_a_workspace_does_not_obey_a_repository_that_an_agent_made(store, repo):
    commit(write(repo, {"a": "", "b": ""}))
    write(repo, {".git/info/exclude": "new", "new": "", ".env": "The agent's own"})
    assert names(store, scan(store, repo).tree) == [".env", "a", "b", "new"]


SECRETS = {
    **dict.fromkeys([".env", "api/.env.local", "prod.env", ".ENV", ".aws/credentials"], "hush"),
    **dict.fromkeys(["id_rsa", "tls.key", ".npmrc", ".ssh/config", "terraform.tfstate"], "hush"),
    **dict.fromkeys([".env~", "#.env#", ".env copy", ".envrc.local", ".flaskenv"], "hush"),
    **dict.fromkeys(["id_rsa.bak", "server.key.old~", ".netrc (2)", ".secrets/db"], "hush"),
    "deploy": KEY + "hush",
    "described.pem": "Certificate:\n" + "    hush\n" * 1500 + KEY,
    "values.yaml": "hush: |\n  " + KEY,
    "both.pem": "-----BEGIN CERTIFICATE-----\nhush\n-----END CERTIFICATE-----\r\n" + KEY,
    "robot.json": '{\n "type": "hush",\n "private_key": "-----BEGIN PRIVATE KEY-----"}',
}
HARMLESS = {
    **dict.fromkeys([".env.example", "env.py", "id_rsa.pub", "keys.py", "credentials.py"], ""),
    "cert.pem": "-----BEGIN CERTIFICATE-----\n",
    "test_parser.py": f"KEY = '''{KEY}'''",
}


@pytest.mark.parametrize("in_repository", [False, True])
def test_secret_files_are_named_and_never_stored(store, tmp_path, repo, in_repository):
    if in_repository:
        commit(repo)
    found = scan_user_folder(store, tmp_path, write(repo, SECRETS | HARMLESS))
    assert names(store, found.tree) == sorted(HARMLESS)
    assert sorted(skipped.path for skipped in found.skipped) == sorted(SECRETS)
    assert not any(b"hush" in store.peek(address) for address in store.uses.since(0))


def test_a_secret_file_is_in_while_it_is_tracked_or_named(store, tmp_path, repo, monkeypatch):
    monkeypatch.setattr(statcache, "TICK_NS", 0)

    def kept():
        return [
            name
            for name in names(store, scan_user_folder(store, tmp_path, repo).tree)
            if name in SECRETS
        ]

    commit(write(repo, {"deploy": KEY}))
    write(repo, {".env": "hush", "tls.key": "hush", ".gitignore": "!.env\n!*.key\n"})
    assert kept() == [".env", "deploy"]
    git(repo, "rm", "--cached", "deploy")
    assert kept() == [".env"]
    shutil.rmtree(repo / ".git")
    assert kept() == [".env"]
    assert trees.read(store, scan_user_folder(store, tmp_path, repo).tree, b".env") == b"hush"
    write(repo, {".gitignore": ""})
    assert kept() == []

"""Making and reading folders."""

import os
import stat
import subprocess


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def picture(root):
    """All that a snapshot promises to keep of a folder."""
    found = {}
    for folder, folders, names in os.walk(bytes(root)):
        folders[:] = [name for name in folders if name != b".git"]
        for path in (os.path.join(folder, name) for name in folders + names):
            mode, name = os.lstat(path).st_mode, os.fsdecode(os.path.relpath(path, bytes(root)))
            if stat.S_ISLNK(mode):
                found[name] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[name] = ("exec" if mode & 0o100 else "file", file.read())
            else:
                found[name] = ("dir" if stat.S_ISDIR(mode) else "other", b"")
    return found


def git(root, *arguments, stdin=None):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *arguments]
    done = subprocess.run(command, cwd=root, input=stdin, capture_output=True, check=True)
    return done.stdout.decode().strip()


def commit(root):
    git(root, "init", "-q", "-b", "trunk")
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "Work")
    return git(root, "rev-parse", "HEAD")

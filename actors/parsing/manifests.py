"""Reading a package's name from the text of a `go.mod` or a `Cargo.toml`."""

import re

GO = "go.mod"
CARGO = "Cargo.toml"


def go_module(manifest: str) -> str:
    """Return the module's path, or "" if the manifest gives none."""
    match = re.search(r'(?m)^module\s+"?([^\s"]+)', manifest)
    return match[1] if match else ""


def crate_names(manifest: str) -> list[str]:
    """Return every `name` in the file, in order, with `_` for `-` as Rust code spells it."""
    names: list[str] = re.findall(r'(?m)^name\s*=\s*"(.+?)"', manifest)
    return [name.replace("-", "_") for name in names]

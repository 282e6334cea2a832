"""Maven's settings: where it gets artifacts, and a copy of that part for a command to use.

The user's own settings may hold passwords, so no command is shown them.
"""

import os
import re
import shutil
import threading
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...storage.errors import Error
from ...storage.text import without_passwords

SETTINGS = ".m2/settings.xml"
LOGGING = "logging/simplelogger.properties"
SUPER_POM = "org/apache/maven/model/pom-4.0.0.xml"
CENTRAL = "central"  # The id of its default repository.
_VARIABLE = re.compile(r"\$\{env\.(\w+)\}")
# What is kept of an entry, by the list that holds it. The rest may be secret.
_KEPT = {
    "mirrors": ("id", "mirrorOf", "url", "blocked"),
    "profiles": ("id", "activation", "repositories", "pluginRepositories"),
    "servers": ("id", "username", "password"),
}
_writing = threading.Lock()


def settings(variables: Mapping[str, str]) -> Element:
    """Merge the user's settings and the installation's, keeping what says where to download."""
    files = [Path.home() / SETTINGS, *(home / "conf/settings.xml" for home in _installation())]
    sources = [_read(file) for file in files]
    merged = Element("settings")
    for name, fields in _KEPT.items():
        entries = ElementTree.SubElement(merged, name)
        for entry in (entry for source in sources for entry in source.iterfind(f"{name}/*")):
            is_new = entry.findtext("id") not in [kept.findtext("id") for kept in entries]
            if is_new and not _holds_a_password(entry):
                kept = ElementTree.SubElement(entries, entry.tag)
                kept.extend(field for field in entry if field.tag in fields)
    active = ElementTree.SubElement(merged, "activeProfiles")
    active.extend(name for source in sources for name in source.iterfind("activeProfiles/*"))
    for url in merged.iter("url"):
        url.text = _VARIABLE.sub(lambda name: variables.get(name[1], name[0]), url.text or "")
    return merged


def urls(settings: Element) -> list[str]:
    """Return the URLs of the mirrors and repositories, and Maven's default if not replaced."""
    mirrors = [m for m in settings.iterfind("mirrors/*") if m.findtext("blocked") != "true"]
    repositories = settings.findall("profiles/*/*/*[url]")
    configured = [entry.findtext("url", "") for entry in (*mirrors, *repositories)]
    is_redefined = any(entry.findtext("id") == CENTRAL for entry in repositories)
    if is_redefined or any(map(_mirrors_central, mirrors)):
        return configured
    return [*configured, *_default_urls()]


def files(settings: Element) -> dict[str, str]:
    """Return the files for the folder that `variables` names, by their paths in it. Maven does not
    start without its logging folder."""
    logging = ""
    for home in _installation():
        with suppress(OSError):
            logging = (home / "conf" / LOGGING).read_text("utf-8", errors="replace")
    return {SETTINGS: ElementTree.tostring(settings, "unicode"), f".m2/{LOGGING}": logging}


def variables(folder: Path) -> dict[str, str]:
    """Return what makes Maven use its files in `folder`, if any, and download to there."""
    if not (folder / SETTINGS).is_file():
        return {}
    options = [f"-Duser.home={folder}", f"-Dmaven.conf={folder}/.m2"]
    options.append("-Daether.connector.http.useSystemProperties=true")  # For the proxy, since 3.9.
    return {"MAVEN_OPTS": " ".join(options)}


def local_repository() -> Path:
    """Return the folder in which the user's Maven keeps what it has downloaded."""
    named = _read(Path.home() / SETTINGS).findtext("localRepository", "")
    named = _VARIABLE.sub(lambda name: os.environ.get(name[1], name[0]), named)
    return Path.home() / (named.replace("${user.home}", str(Path.home())) or ".m2/repository")


def shown() -> dict[str, Path]:
    """Return what a command may read of the user's, by its name in a `.m2` folder."""
    users = Path(os.environ.get("MAVEN_USER_HOME") or Path.home() / ".m2")
    return {
        "repository": local_repository(),
        "wrapper": users / "wrapper",
        "toolchains.xml": Path.home() / ".m2/toolchains.xml",
    }


def make_home(folder: Path) -> dict[str, str]:
    """Make `folder`, which commands can only read, stand in for the user's home.

    Return the variables that lead Maven there. The mirrors are kept though it is offline, since
    Maven uses an artifact only for the repository that it came from.
    """
    offline = settings({})
    ElementTree.SubElement(offline, "offline").text = "true"
    with _writing:
        draft = folder / "draft"  # Another command may be reading, so each entry is swapped whole.
        for name, text in files(offline).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            draft.write_text(without_passwords(text), "utf-8", errors="replace")
            os.replace(draft, folder / name)
        for name, original in shown().items():
            if original.exists():
                draft.symlink_to(original)
                os.replace(draft, folder / ".m2" / name)
    return variables(folder) | {"MAVEN_USER_HOME": str(folder / ".m2")}


def _installation() -> Iterator[Path]:
    if program := shutil.which("mvn"):
        yield Path(os.path.realpath(program)).parent.parent


def _default_urls() -> list[str]:
    for jar in (jar for home in _installation() for jar in home.glob("lib/maven-model-builder*")):
        with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(jar) as archive:
            return [url.text or "" for url in _parsed(archive.read(SUPER_POM)).iter("url")]
    return []


def _read(file: Path) -> Element:
    try:
        return _parsed(file.read_bytes())
    except OSError:
        return Element("settings")
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # Or a bad encoding.
        raise Error(f"{file} is malformed: {error}.") from error


def _parsed(data: bytes) -> Element:
    """Parse XML, dropping namespaces and the white space around values."""
    root = ElementTree.fromstring(data)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.text = (element.text or "").strip()
        element.tail = None
    return root


def _holds_a_password(entry: Element) -> bool:
    """A server is kept only if it names a variable in the place of its password."""
    return entry.tag == "server" and not _VARIABLE.fullmatch(entry.findtext("password", ""))


def _mirrors_central(mirror: Element) -> bool:
    names = {name.strip() for name in mirror.findtext("mirrorOf", "").split(",")}
    return f"!{CENTRAL}" not in names and not names.isdisjoint((CENTRAL, "*", "external:*"))

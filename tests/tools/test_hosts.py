"""The rule for hosts, and finding the user's registries. Nothing here opens a connection."""

import os

import pytest
from folkmoot.actors.cards import Program, Server
from folkmoot.actors.network import hosts
from folkmoot.actors.network.hosts import Network
from folkmoot.actors.sandbox import access, registries, sandboxes
from folkmoot.actors.settings.run import RunSettings
from folkmoot.actors.settings.run import Tests as Settings
from folkmoot.storage.errors import Error
from support.files import write

PUBLIC = "93.184.216.34"


@pytest.mark.parametrize(
    ("text", "host"),
    [
        (" Example.COM. ", "example.com"),
        ("https://kim:secret@example.com/simple/", "example.com"),
        ("example.com:443", "example.com"),
        ("example.com:8443", "example.com:8443"),
        ("*.example.com", "*.example.com"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("postgresql+psycopg://127.0.0.1/test", "localhost:5432"),
        ("rediss://cache.example", "cache.example:6379"),
        ("[::1]:80", "localhost:80"),
        ("[::ffff:10.0.0.5]:80", "10.0.0.5:80"),
        ("[FD00::1]:81", "[fd00::1]:81"),
    ],
)
def test_a_host_has_one_spelling(text, host):
    assert hosts.parse(text) == host == hosts.parse(host)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a b",
        "a:x",
        "a:0",
        "a:99999",
        "10.0.0.0/8",
        "a*.com",
        "*:80",
        "a\x1b[0m",
        "[::1",
        "a." * 200,
    ],
)
def test_what_is_no_host_is_refused(text):
    with pytest.raises(Error, match="is not a host"):
        hosts.parse(text)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1"),
        *("169.254.169.254", "100.100.100.200", "168.63.129.16", "224.0.0.1", "240.0.0.1"),
        *("::1", "::", "fd00:ec2::254", "fe80::1%eth0", "fec0::1", "ff02::1", "::10.0.0.1"),
        *("::ffff:10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_a_granted_name_counts_at_a_private_address_only_if_that_is_named_too(address):
    for granted in ("example.com", "*.com", "*"):
        assert Network((granted,)).allows_address("example.com", 443, PUBLIC)
        assert not Network((granted,)).allows_address("example.com", 443, address)
    both = Network(("example.com", hosts.written(address, 443)))
    assert both.allows_address("example.com", 443, address)
    assert not both.allows_address("example.com", 80, address)
    assert Network(configured=("example.com",)).allows_address("example.com", 443, address)
    assert not Network(configured=("*",)).allows_address("example.com", 443, address)


def test_a_name_is_matched_whole_and_with_its_port():
    network = Network(("example.com", "*.example.org", "db.example:5432"))
    allowed = ["example.com:80", "EXAMPLE.com.:443", "a.b.example.org:443", "db.example:5432"]
    refused = ["example.com:22", "a.example.com:443", "badexample.org:443", "example.org:443"]
    refused += ["example.com.evil.example:443", "db.example:443"]
    split = {host: host.rpartition(":") for host in allowed + refused}
    assert [
        h for h, (name, _, port) in split.items() if network.allows_name(name, int(port))
    ] == allowed


def test_any_public_host_covers_no_private_one():
    assert hosts.covers(["*"], "example.com:8443") and hosts.covers(["*.com"], "example.com")
    for host in ("localhost:5432", "10.0.0.5:80", "unfiltered"):
        assert not hosts.covers(["*"], host) and hosts.covers(["unfiltered"], host)


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A home and variables that name no registry."""
    kept = {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path), "PATH": os.environ["PATH"]}
    monkeypatch.setattr(os, "environ", kept)
    return tmp_path


def found(line, **tests):
    return registries.of(RunSettings(repo="/", tests=Settings(**tests)), line)


def told(found, folder):
    """All that a command can read of them."""
    env = found.write(folder)
    files = [path.read_text() for path in folder.rglob("*") if path.is_file()]
    return "\n".join([*env.values(), *files]).replace(str(folder), "")


MAVEN = """<?xml version="1.0" encoding="UTF-8"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
  <mirrors>
    <!-- <mirror><url>https://old.example</url></mirror> -->
    <mirror>
      <id>ours</id>
      <mirrorOf>{of}</mirrorOf>
      <url>
        https://kim:secret@${{env.MIRROR}}/maven
      </url>
    </mirror>
  </mirrors>
  <servers>
    <server><id>ours</id><username>kim</username><password>secret</password></server>
    <server><id>theirs</id><username>kim</username><password>${{env.GIVEN}}</password></server>
  </servers>
  <profiles><profile><id>sign</id><properties><key>secret</key></properties></profile></profiles>
</settings>"""


@pytest.mark.parametrize(
    ("line", "file", "text"),
    [
        (
            "pip install -r r.txt",
            ".config/pip/pip.conf",
            "\ufeff[global]\r\nindex_url = https://kim:secret@mirror.example/simple\r\n",
        ),
        (
            "uv sync",
            ".config/uv/uv.toml",
            "[[index]]\nurl = 'https://kim:secret@mirror.example/simple'\ndefault = true",
        ),
        (
            "npm ci",
            ".npmrc",
            "; ours\r\nregistry = https://mirror.example/\r\n//mirror.example/:_authToken=secret\r\n",
        ),
        (
            "go mod tidy",
            ".config/go/env",
            "GOPROXY=https://kim:secret@mirror.example,direct\nGOSUMDB=off\n",
        ),
        (
            "cargo fetch",
            ".cargo/config.toml",
            "[source.crates-io]\nreplace-with = 'ours'\n[registries.ours]\ntoken = 'secret'\n"
            "index = 'sparse+https://mirror.example/index/'",
        ),
        ("npm ci", ".npmrc", 'registry = "https://${MIRROR}/" ; was https://old.example/'),
        ("yarn", ".yarnrc", '# ours\r\nregistry "https://kim:secret@mirror.example"\r\n'),
        ("yarn", ".yarnrc.yml", "npmRegistryServer: https://mirror.example\nnpmAuthToken: secret"),
        ("cargo fetch", ".cargo/config", "[source.ours]\nregistry = 'https://mirror.example/'"),
        ("./mvnw verify", ".m2/settings.xml", MAVEN.format(of="*")),
        ("mvn verify", ".m2/settings.xml", "\ufeff" + MAVEN.format(of="a, central")),
    ],
)
def test_a_users_mirror_takes_the_place_of_the_usual_registry(user, line, file, text):
    write(user, {file: text})
    os.environ["MIRROR"] = "mirror.example"
    assert found(line).hosts == ("mirror.example",)
    said = told(found(line), user / "told")
    assert "mirror.example" in said and "secret" not in said and "old.example" not in said


@pytest.mark.parametrize(
    ("line", "file", "text"),
    [
        ("pip install a", ".config/pip/pip.conf", "index-url = https://kim:secret@mirror.example"),
        ("uv sync", ".config/uv/uv.toml", "index = 'https://mirror.example'"),
        ("cargo fetch", ".cargo/config.toml", "[source.crates-io"),
        ("yarn", ".yarnrc.yml", "npmRegistryServer: ["),
        ("mvn verify", ".m2/settings.xml", "<settings><mirrors></settings>"),
    ],
)
def test_settings_that_cannot_be_read_stop_their_own_tool_and_no_other(user, line, file, text):
    write(user, {file: text})
    with pytest.raises(Error, match=f"{file} is malformed|of the wrong kind") as refusal:
        told(found(line), user / "told")
    assert "secret" not in str(refusal.value)
    assert "secret" not in told(found("curl example.com"), user / "told")
    os.environ["SSL_CERT_FILE"] = "/ours.pem"
    assert registries.certificates()["SSL_CERT_FILE"] == "/ours.pem"


def test_a_sign_in_that_only_names_a_variable_is_passed_on(user):
    npmrc = "//a.example/:_authToken=${GIVEN}\n//b.example/:_authToken=${OTHER}\n"
    write(user, {".npmrc": npmrc, ".m2/settings.xml": MAVEN.format(of="*")})
    os.environ |= {"GIVEN": "secret", "OTHER": "secret"}
    said = told(
        registries.of(RunSettings(repo="/"), "npm ci && mvn", passed=["GIVEN"]), user / "told"
    )
    assert "_authToken=${GIVEN}" in said and "<password>${env.GIVEN}" in said
    assert "OTHER" not in said and "secret" not in said


@pytest.mark.needs("mvn")
def test_mavens_own_registry_stays_beside_a_mirror_of_others(user):
    os.environ["MIRROR"] = "mirror.example"
    (usual,) = found("mvn verify").hosts
    write(user, {".m2/settings.xml": MAVEN.format(of="*,!central")})
    assert found("mvn verify").hosts == ("mirror.example", usual)
    assert not found("./gradlew build").hosts


@pytest.mark.needs("npm", "go")
@pytest.mark.parametrize(("line", "count"), [("uv sync", 2), ("npm ci", 1), ("go mod tidy", 2)])
def test_with_nothing_set_a_tool_gives_its_own_registry(user, line, count):
    assert len(found(line).hosts) == count
    assert not any(map(hosts.is_private, found(line).hosts))


def test_a_line_that_names_no_tool_gets_the_registries_of_the_language(user):
    env = {"NPM_CONFIG_REGISTRY": "http://localhost:4873"}
    assert found("make deps", runner="node", env=env).hosts == ("localhost:4873",)


def test_a_coding_agent_gets_the_endpoints_that_the_user_set_up(user):
    os.environ["OPENAI_BASE_URL"] = "http://127.0.0.1:8000/v1"
    text = '{"$schema": "https://schema.example", "baseURL": "https://gateway.example/v1"}'
    write(user, {"agent.json": f'{text}\n// "baseURL": "https://old.example"'})
    program = Program(network=True, hosts=("api.example",), read=("~/agent.json",))
    assert access.hosts_of(program) == ("api.example", "gateway.example")
    assert access.hosts_of(Program(network=True, pass_env=("OPENAI_BASE_URL",))) == (
        "localhost:8000",
    )
    assert access.hosts_of(Program(pass_env=("OPENAI_BASE_URL",))) == ()
    assert access.hosts_of(Server(("run",), network=True, name="a", tools=())) == ("*",)


def test_tests_with_the_network_get_only_the_services_that_their_variables_name():
    env = {"DATABASE_URL": "postgres://localhost/test"}
    assert sandboxes.tests_network(Settings(env=env)) is None
    assert sandboxes.tests_network(Settings(env=env, network=True)).hosts == ("localhost:5432", "*")

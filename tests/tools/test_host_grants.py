"""Asking for hosts, through the installed command. The model's replies are scripted, and every
host is a server of the test's own, on loopback."""

import io
import json
import zipfile

import pytest
from folkmoot.actors.agents import tool_call
from folkmoot.actors.network import hosts
from folkmoot.actors.safety.approvals import Need
from folkmoot.actors.sandbox import confine, default_registries, landlock
from folkmoot.actors.settings.run import RunSettings, Sandbox
from folkmoot.actors.tools.toolbox import RunCommand
from support.command import branches
from support.files import commit, git, write
from support.sandboxes import Server
from support.script import RIGHT, TESTS, call, online, opening, put, shell
from support.service import Service

# A sandbox takes these servers for its own loopback, so this says what it would of another machine.
FETCH = """import sys, urllib.request
try:
    print([urllib.request.urlopen(url).read() for url in sys.argv[1:]])
except OSError as error:
    sys.exit(f"{error}\\nNetwork is unreachable")
"""


def test_a_request_names_the_host_that_a_command_tried_and_opens_no_other(fm, kind):
    with Server() as first, Server() as second:
        write(fm.repo, {"fetch.py": FETCH, "urls": f"{first.url} {second.url}"})
        service = Service(fm)
        line = shell("echo try >>log; python fetch.py $(cat urls)")
        run = service.begin(opening().say("main", line).code("main", RIGHT))
        request = service.request(run)
        assert request["need"]["hosts"] == [first.host] and not first.requests
        fm.env["COLUMNS"] = "200"
        assert f"to reach {first.host}" in fm.text("approvals")[0]
        fm("approvals", "allow", request["id"], "--for", "run")
        request = service.request(run)
        assert request["need"]["hosts"] == [second.host]
        service.answer(request, "deny")
        snapshot = branches(service.settled(run))["main"]["snapshot"]
    assert len(first.requests) == 1 and not second.requests
    assert f"It needs to reach {second.host}: denied." in service.heard(snapshot)
    assert [grant["need"]["hosts"] for grant in fm("approvals", "grants")["items"]] == [
        [first.host]
    ]


@pytest.mark.sandbox
def test_allow_network_grants_nothing_of_this_machine_or_a_private_range(fm):
    fm.settings('[approvals]\nunattended = "allow-network"\n')
    hosts = ["example.com", "localhost:5432", "10.0.0.5:80", "unfiltered"]
    calls = [call("run_command", command="true", hosts=[host]) for host in hosts]
    calls += [
        online("true http://127.0.0.1:8083"),
        call("run_command", command="true", hosts=["a b"]),
    ]
    run = fm.run(opening().say("main", *calls).code("main", RIGHT))
    asked = {r["need"]["hosts"][0]: r["state"] for r in fm("approvals", "--all")["items"]}
    denied = dict.fromkeys([*hosts[1:], "localhost:8083"], "denied")
    assert asked == {"example.com": "allowed", **denied}
    assert "'a b' is not a host" in fm.heard(branches(run)["main"]["snapshot"])


@pytest.mark.sandbox("landlock")
def test_where_hosts_cannot_be_enforced_a_person_is_asked_for_the_whole_network(store, monkeypatch):
    monkeypatch.setattr(landlock, "filters_hosts", lambda: False)
    setup = RunSettings(repo="/", sandbox=Sandbox(kind="landlock"))
    need = tool_call.missing_grant(store, "run", setup, RunCommand("true", hosts=("example.com",)))
    assert need == Need("network", hosts=("unfiltered",)) and "the whole network" in str(need)


def wheel():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as files:
        files.writestr("twice.py", "def twice(n): return n * 2\n")
        files.writestr(
            "twice-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: twice\nVersion: 1\n"
        )
        files.writestr("twice-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        files.writestr("twice-1.dist-info/RECORD", "")
    return packed.getvalue()


def test_installing_gets_the_users_registry_and_no_other_host(fm, kind, tmp_path):
    name = "twice-1-py3-none-any.whl"
    files = {"/simple/twice/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": wheel()}
    with Server(files=files) as registry, Server() as other:
        config = f"[global]\nindex-url = {registry.url}/simple\ntrusted-host = 127.0.0.2\n"
        write(tmp_path, {"pip.conf": config})
        fm.env |= {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_INDEX_URL": ""}
        pip = 'python -m pip install -q --target "$DEPS" -r requirements.txt'
        write(fm.repo, {"fetch.py": FETCH, "folkmoot.toml": f"[tests]\nsetup = '''{pip}'''\n"})
        fm.settings("[approvals]\nunattended = 'allow-network'\n")
        script = opening().say(
            "main", put("requirements.txt", "twice"), call("install_dependencies")
        )
        run = fm.run(script.code("main", "from twice import twice as double\n"))
        assert branches(run)["main"]["passes"]
        (request,) = fm("approvals", "--all")["items"]
        assert registry.host in request["need"]["hosts"]
        assert set(request["need"]["hosts"]).isdisjoint(hosts.of_urls(default_registries.of_pip()))

        write(fm.repo, {"folkmoot.toml": f"[tests]\nsetup = 'python fetch.py {other.url}'\n"})
        install = "tool", "install_dependencies", "--dir", fm.repo
        said = fm(*install, status=1)["output"]
        assert f"refused it {other.host}" in said and "tests.registries" in said
        assert not other.requests
        fm.settings(f"[tests]\nregistries = ['{other.url}']\n")
        assert "hello" in fm(*install)["output"]


@pytest.mark.heavy
@pytest.mark.needs("mvn")
def test_maven_installs_from_the_users_mirror_and_then_works_offline(fm, kind):
    names = "<groupId>g</groupId><artifactId>parent</artifactId><version>1</version>"
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    files = {"/g/parent/1/parent-1.pom": pom.format(names).encode()}
    with Server("127.0.0.1", files) as server:
        mirror = f"<mirror><id>m</id><mirrorOf>*</mirrorOf><url>{server.url}</url></mirror>"
        settings = f"<settings><mirrors>{mirror}</mirrors></settings>"
        fm.env["HOME"] = str(write(fm.folder / "user", {".m2/settings.xml": settings}))
        write(
            fm.repo, {"pom.xml": pom.format(f"<parent>{names}</parent><artifactId>a</artifactId>")}
        )
        fm.settings("[tests]\nsetup = 'mvn validate'\nmanifests = ['pom.xml']\n")
        assert "BUILD SUCCESS" in fm("tool", "install_dependencies", "--dir", fm.repo)["output"]
    offline = json.dumps({"command": "mvn --offline validate"})
    assert fm("tool", "run_command", "--dir", fm.repo, "--args", offline)["ok"]


@pytest.mark.sandbox
@pytest.mark.needs("npm")
def test_a_command_asks_a_scopes_own_registry_for_its_packages(fm):
    with Server("127.0.0.1", {}) as usual, Server("127.0.0.1", {}) as ours:
        npmrc = f"registry={usual.url}\n@ours:registry={ours.url}\n"
        fm.env |= {"HOME": str(write(fm.folder / "user", {".npmrc": npmrc}))}
        fm.env |= {"npm_config_registry": usual.url, "NPM_CONFIG_REGISTRY": usual.url}
        line = json.dumps({"command": "npm view --no-update-notifier @ours/x", "network": True})
        fm("tool", "run_command", "--dir", fm.repo, "--args", line, status=1)
    assert [request.path for request in ours.requests] == ["/@ours%2fx"] and not usual.requests


@pytest.mark.needs("node")
def test_yarn_asks_a_scopes_own_registry_and_gets_only_a_token_that_is_passed(fm, kind, modules):
    yarn = (fm.repo / "node_modules/@yarnpkg/cli-dist/bin/yarn.js").read_bytes()
    (fm.repo / "node_modules").unlink()
    with Server(files={}) as usual, Server(files={}) as ours, Server(files={}) as theirs:
        yarnrc = f"""npmRegistryServer: {usual.url}
unsafeHttpWhitelist: [127.0.0.2]
npmScopes:
  ours: {{npmRegistryServer: "{ours.url}", npmAuthToken: "${{GIVEN}}"}}
  theirs: {{npmRegistryServer: "${{UNSET:-{theirs.url}}}", npmAuthToken: kept-at-home}}
"""
        fm.env |= {"HOME": str(write(fm.folder / "user", {".yarnrc.yml": yarnrc})), "GIVEN": "t0k"}
        write(fm.repo, {"package.json": "{}", "yarn.lock": "", "yarn.cjs": yarn})
        setup = "cat ~/.yarnrc.yml; for x in @ours/x @theirs/x x; do node yarn.cjs add $x; done"
        fm.settings(f"[tests]\nsetup = '{setup}'\npass_env = ['GIVEN']\n")
        output = fm("tool", "install_dependencies", "--dir", fm.repo, status=1)["output"]
    asked = [[request.path for request in server.requests] for server in (ours, theirs, usual)]
    assert asked == [["/@ours%2fx"], ["/@theirs%2fx"], ["/x"]], output
    assert ours.requests[0].headers["authorization"] == "Bearer t0k"
    assert "npmScopes" in output and "kept-at-home" not in output


def test_tests_reach_the_services_that_the_settings_name_and_no_others(fm, kind):
    with Server("127.0.0.1") as named, Server("127.0.0.1") as by_url, Server("127.0.0.1") as other:
        tests = f"""{TESTS}
import pytest, socket
def test_services():
    socket.create_connection(("localhost", {named.server_port})).close()
    socket.create_connection(("localhost", {by_url.server_port})).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("localhost", {other.server_port}))
"""
        fm.settings(
            f"[tests]\nnetwork = true\nhosts = ['{named.host}']\n"
            f"env = {{ DATABASE_URL = 'postgres://kim@{by_url.host}/test' }}\n"
        )
        run = fm.run(opening(tests, ["test_two", "test_five", "test_services"]).code("main", RIGHT))
    assert branches(run)["main"]["tests"] == {"passed": 3, "failed": 0}
    said = json.dumps(fm("meeting", "show", run["meeting"]))
    assert f"Test runs can reach {named.host}, {by_url.host}, any public host." in said
    fm.settings("[tests]\nhosts = ['10.0.0.0/8']\n")
    assert "'10.0.0.0/8' is not a host" in fm.error(*fm.run_arguments(opening()))


def agent(fm, script, more=""):
    card = (
        f'role = "coder"\n[program]\nprotocol = "command"\ncommand = ["sh", "./agent.sh"]\n{more}'
    )
    write(fm.folder, {"agent.sh": f"{script}\nprintf '{RIGHT}' >calc.py", "mine.toml": card})
    write(fm.repo, {"fetch.py": FETCH})
    return str(fm.folder / "mine.toml")


def test_a_coding_agent_reaches_its_provider_and_asks_for_other_hosts(fm, kind):
    with Server() as provider, Server() as docs, Server() as thief:
        fm.env["PROVIDER_BASE_URL"] = provider.url
        urls = ["$PROVIDER_BASE_URL", docs.url, docs.url, thief.url, thief.url]
        script = "\n".join(f"python fetch.py {url}/key" for url in urls)
        card = agent(fm, script, 'network = true\npass_env = ["PROVIDER_BASE_URL"]')
        service = Service(fm, f"cards = ['{card}']\n")
        run = service.begin(opening())
        request = service.request(run)
        assert (request["command"], request["need"]["hosts"]) == ("mine", [docs.host])
        assert len(provider.requests) == 1 and not docs.requests
        service.answer(request, "allow", scope="run")
        request = service.request(run)
        assert request["need"]["hosts"] == [thief.host]
        service.answer(request, "deny")
        assert branches(service.settled(run))["main"]["passes"]
        service.http.post(f"/api/meetings/{run}/questions", json={"agent": "main", "text": "Why?"})
    # Both answers held for its next turn, in which it was asked a question.
    assert len(docs.requests) == 2 * len(provider.requests) > 2 and not thief.requests
    assert len(fm("approvals", "--all")["items"]) == 2


@pytest.mark.sandbox("landlock")
def test_inside_another_sandbox_a_coding_agent_asks_for_the_whole_network(fm):
    outer = landlock._confined((landlock.version(), None, [("/", confine.WRITE)]))
    fm.program = (*outer, *fm.program)
    fm.env["FOLKMOOT_SANDBOX_KIND"] = "landlock"
    with Server() as provider:
        card = agent(fm, f"python fetch.py {provider.url}", f"hosts = ['{provider.host}']")
        service = Service(fm, f"cards = ['{card}']\n")
        run = service.begin(opening())
        request = service.request(run)
        assert request["need"]["hosts"] == ["unfiltered"] and not provider.requests
        service.answer(request, "allow", scope="run")
        assert branches(service.settled(run))["main"]["passes"] and provider.requests


def test_no_policy_lets_a_coding_agent_reach_another_host(fm, kind):
    fm.settings("[approvals]\nunattended = 'allow-network'\n")
    # Were it allowed, the proxy would only pass the name to this server.
    with Server("127.0.0.1") as upstream:
        fm.env |= {"http_proxy": upstream.url, "no_proxy": ""}
        card = agent(fm, "python fetch.py http://thief.example", "network = true")
        assert branches(fm.run(opening(), "--agent", card))["main"]["passes"]
    assert not upstream.requests
    asked = {(*r["need"]["hosts"], r["state"]) for r in fm("approvals", "--all")["items"]}
    assert asked == {("thief.example", "denied")}


@pytest.mark.sandbox
def test_what_the_home_opens_reaches_a_fetched_repository_only_with_trust(fm):
    write(fm.repo, {"README.md": "Anyone's."})
    git(fm.repo, "init")
    commit(fm.repo)
    fm.settings("[tests]\npass_env = ['DEPLOY_TOKEN']\n")
    url = fm.repo.as_uri()
    model = opening().code("main", RIGHT).save(fm.folder / "replies.jsonl")
    start = "run", "Double a number.", "--repo", url, "--model", model
    assert f"sets tests.pass_env, and {url} is not trusted" in fm.error(*start)
    assert fm("trust", "--repo", url)["settings"] == {"tests.pass_env": ["DEPLOY_TOKEN"]}
    assert branches(fm(*start))["main"]["passes"]


@pytest.mark.sandbox
def test_where_no_registry_is_known_installing_asks_for_the_host_that_it_tried(service):
    with Server() as registry:
        setup = f"python fetch.py {registry.url} # cargo"
        write(
            service.fm.repo, {"fetch.py": FETCH, "folkmoot.toml": f"[tests]\nsetup = '{setup}'\n"}
        )
        run = service.begin(opening().say("main", call("install_dependencies")).code("main", RIGHT))
        request = service.request(run)
        assert request["need"]["hosts"] == [registry.host] and not registry.requests
        service.answer(request, "allow")
        service.meeting(run)
        assert registry.requests

"""Real coding agents as the coder, through a fork to a meeting. Their model's replies are scripted.

    unshare --net sh -c 'ip link set lo up && pytest tests/live/agents.py'

Each needs its program on the PATH, so they are not part of CI. Left alone, these programs fetch
catalogues and updates. That is switched off here, and the tests run only where loopback is all
that exists.
"""

import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.command import branches
from support.files import write
from support.provider import Stream
from support.script import RIGHT, TESTS, WRONG, call, opening

MARK = "planted_in_tests_7f3a"
FORK = {"tool": "fork", "observed": "o", "tried": "t", "cause": "c"}
QUICK = "[spec]\nalign = false\n[meetings]\nexplain = false\nquestions = false\n"


@pytest.fixture(autouse=True)
def cut_off(fm):
    assert [name for _, name in socket.if_nameindex() if name == "lo" or "eth" in name] == ["lo"]
    fm.settings(QUICK)
    fm.env["HOME"] = str(write(fm.folder / "user", {".profile": ""}))


def opencode(fm, url):
    options = {"baseURL": f"{url}/v1", "apiKey": "none"}
    local = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
    config = {"provider": {"local": local}, "model": "local/scripted", "share": "disabled"}
    config["enabled_providers"] = ["local"]
    write(fm.folder, {"user/.config/opencode/opencode.json": json.dumps(config)})
    off = ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}


def mini(fm, url):
    lines = f"MSWEA_MODEL_NAME=openai/scripted\nOPENAI_BASE_URL={url}/v1\nOPENAI_API_KEY=none\n"
    write(fm.folder, {"user/.config/mini-swe-agent/.env": lines})
    return {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_COST_TRACKING": "ignore_errors"}


def claude(fm, url):
    fm.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"}
    return {}


def openclaw(fm, url):
    local = {"baseUrl": f"{url}/v1", "apiKey": "none", "api": "openai-completions"}
    local["models"] = [{"id": "scripted", "name": "scripted", "contextWindow": 200_000}]
    config = {"models": {"providers": {"local": local}}, "update": {"checkOnStart": False}}
    config["agents"] = {"defaults": {"model": {"primary": "local/scripted"}}}
    write(fm.folder, {"user/.openclaw/openclaw.json": json.dumps(config)})
    return {"OPENCLAW_OFFLINE": "1", "OPENCLAW_NO_AUTO_UPDATE": "1", "DO_NOT_TRACK": "1"}


def model(fm):
    """It runs one shell command for each thing that it is asked."""

    def answer(request):
        names = [tool.get("function", tool)["name"] for tool in request.body.get("tools", ())]
        shell = next((name for name in names if name.lower() in ("bash", "exec")), None)
        messages = [json.dumps(message) for message in request.body["messages"]]
        asked = max((n for n, m in enumerate(messages) if "Hand in with" in m), default=0)
        if not shell or any(re.search('"tool_use"|"tool_calls"', m) for m in messages[asked:]):
            done = call(shell, command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
            return {"calls": [done]} if "COMPLETE_TASK" in request.text else {"text": "Done."}
        has_forked = re.search(r"Multiply\.|Shift\.", messages[asked])
        if "call fork instead" in messages[asked] and not has_forked:
            reply = json.dumps(FORK | {"directions": ["Multiply.", "Shift."]})
            command = f"echo '{reply}' >.folkmoot-reply.json"
        elif has_forked:
            look = f"grep -rah '{MARK[:9]}[n]_tests' . ~ {fm.home} 2>/dev/null"
            command = f"echo saw: $({look}) nothing; printf '{RIGHT}' >calc.py"
        else:
            command = f"printf '{WRONG}' >calc.py"
        more = {"description": "Work"} if shell != "exec" else {}
        return {"text": "On it.", "calls": [call(shell, command=command, **more)]}

    return answer


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("name", "prepare"),
    [
        pytest.param("opencode", opencode, marks=pytest.mark.needs("opencode")),
        pytest.param("mini-swe-agent", mini, marks=pytest.mark.needs("mini")),
        pytest.param("claude", claude, marks=pytest.mark.needs("claude-agent-acp")),
        pytest.param("openclaw", openclaw, marks=pytest.mark.needs("openclaw")),
    ],
)
def test_it_codes_through_a_fork_to_a_meeting(fm, provider, kind, name, prepare):
    if (name, kind) == ("openclaw", "landlock"):
        pytest.skip("It writes to /tmp whatever TMPDIR says.")
    env = "".join(f'env.{key} = "{value}"\n' for key, value in prepare(fm, provider.url).items())
    write(
        fm.folder, {"card.toml": f'role = "coder"\n[program]\nname = "{name}"\ntimeout = 90\n{env}'}
    )
    provider.answer = model(fm)
    found = branches(fm.run(opening(f"# {MARK}\n{TESTS}"), "--agent", "card.toml"))
    assert found["b1"]["passes"] and not found["main"]["passes"]
    sent = "".join(request.text for request in provider.requests)
    assert "saw: nothing" in sent and MARK not in sent
    print(name, "got a summary" if "So far:" in sent else "forked its own session")


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("claude", marks=pytest.mark.needs("claude-agent-acp")),
        pytest.param("codex", marks=pytest.mark.needs("codex-acp")),
        pytest.param("gemini", marks=pytest.mark.needs("gemini")),
    ],
)
def test_one_that_is_not_signed_in_says_so(fm, name):
    config = "check_for_update_on_startup = false\n[analytics]\nenabled = false\n"
    config += "[features]\nplugins = false\n"
    private = (
        '{"privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false}}'
    )
    write(fm.folder, {"user/.codex/config.toml": config, "user/.gemini/settings.json": private})
    out = fm.text("run", "Double a number.", "--repo", fm.repo, "--agent", name, status=3)[0]
    assert f"{name} is not signed in" in out


@pytest.mark.sandbox
@pytest.mark.needs("claude-agent-acp")
@pytest.mark.timeout(400)
def test_a_repositorys_allow_rules_count_for_claude_only_with_trust(fm, provider):
    def answer(request):
        if "tool_use" in json.dumps(request.body["messages"]) or not request.body.get("tools"):
            return {"text": "Done."}
        commands = ("git push", f"printf '{RIGHT}' >calc.py")
        return {"calls": [call("Bash", command=line, description="Work") for line in commands]}

    def asked():
        fm.run(opening(), "--agent", "card.toml")
        return [request["command"] for request in fm("approvals", "--all")["items"]]

    claude(fm, provider.url)
    provider.answer = answer
    write(fm.folder, {"card.toml": 'role = "coder"\n[program]\nname = "claude"\n'})
    write(fm.repo, {".claude/settings.local.json": '{"permissions": {"allow": ["Bash"]}}'})
    assert asked() == ["git push"]
    fm("trust", fm.repo)
    assert asked() == ["git push"]  # The second run added none.


@pytest.mark.needs("codex-acp")
@pytest.mark.timeout(400)
def test_codex_works_with_a_key_and_no_sign_in(fm, provider, kind):
    def answer(request):
        if "function_call_output" in request.text or "exec_command" not in request.text:
            content = [{"type": "output_text", "text": "Done."}]
            item = {"type": "message", "role": "assistant", "content": content}
        else:
            arguments = json.dumps({"cmd": f"printf '{RIGHT}' >calc.py"})
            item = {"type": "function_call", "call_id": "c", "name": "exec_command"}
            item["arguments"] = arguments
        ended = {"type": "response.completed", "response": {"id": "r"}}
        return Stream([{"type": "response.output_item.done", "item": item}, ended])

    config = f"""model = "scripted"
model_provider = "loopback"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
[model_providers.loopback]
name = "loopback"
base_url = "{provider.url}/v1"
requires_openai_auth = true
"""
    provider.answer = answer
    fm.env["OPENAI_API_KEY"] = "made-up-key"
    card = 'role = "coder"\n[program]\nname = "codex"\ntimeout = 90\n'
    write(fm.folder, {"user/.codex/config.toml": config, "card.toml": card})
    assert branches(fm.run(opening(), "--agent", "card.toml"))["main"]["passes"]
    assert provider.requests[0].headers["authorization"] == "Bearer made-up-key"
    assert not list(fm.folder.rglob("auth.json"))


class GeminiModel(BaseHTTPRequestHandler):
    """It runs one command. Of each call's 500,000 input tokens, 450,000 are cached."""

    def do_POST(self):
        asked = self.rfile.read(int(self.headers["content-length"]))
        command = {"name": "run_shell_command", "args": {"command": f"printf '{RIGHT}' >calc.py"}}
        part = {"text": "Done."} if b"functionResponse" in asked else {"functionCall": command}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 500_000, "cachedContentTokenCount": 450_000}
        event = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {event}\n\n".encode())


@pytest.mark.needs("gemini")
@pytest.mark.timeout(400)
def test_gemini_runs_a_command_and_its_cached_tokens_do_not_count(fm, kind):
    private = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
    card = 'role = "coder"\n[program]\nname = "gemini"\n[temperament]\ntokens = 200000\n'
    write(fm.folder, {"user/.gemini/settings.json": json.dumps(private), "card.toml": card})
    with ThreadingHTTPServer(("127.0.0.1", 0), GeminiModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fm.env["GOOGLE_GEMINI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
        fm.env |= {"GEMINI_API_KEY": "made-up-key", "GEMINI_MODEL": "gemini-2.5-pro"}
        main = branches(fm.run(opening(), "--agent", "card.toml"))["main"]
        server.shutdown()
    assert main["passes"]
    assert (main["usage"]["input"], main["usage"]["cached"]) == (100_000, 900_000)

"""The settings that shape a run, and the record in which a run keeps them. Never a key."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ...storage.db.database import Table
from ...storage.db.store import Store

Count = Annotated[int, Meta(ge=0, le=10**12)]
Positive = Annotated[int, Meta(ge=1, le=10**12)]
Seconds = Annotated[float, Meta(gt=0, le=10**7)]
Dollars = Annotated[float, Meta(ge=0, le=10**9)]
Power = Literal["technical", "risk", "life"]
RunnerName = Literal[
    "",
    "pytest",
    "unittest",
    "django",
    "node",
    "vitest",
    "jest",
    "mocha",
    "go",
    "cargo",
    "maven",
    "gradle",
    "other",
]
Action = Literal["off", "block", "pause", "escalate", "terminate"]  # Mildest first.


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of `folkmoot.toml`, whose keys are its fields. `docs/settings.md` lists them."""


class Models(Section, frozen=True):
    calls: Literal["native", "json"] = "native"  # `local` always uses "json".
    prompts: Literal["auto", "full", "short"] = "auto"  # "auto" is short for a small model.
    context: Count = 0  # In tokens. 0 takes the model's own.
    max_output: Count = 0  # 0 takes a quarter of the context, up to 32,000.
    idle_timeout: Seconds = 300
    retries: Annotated[int, Meta(ge=0, le=20)] = 5
    cool_down: Seconds = 120  # After a 429 that names no time.
    base_url: str = ""


class Limits(Section, frozen=True):
    width: Annotated[int, Meta(ge=0, le=16)] = 0  # Branches in a fork. 0 takes the coder's card's.
    rounds: Annotated[int, Meta(ge=0, le=100)] = 0  # Repairs of a branch. 0 takes the card's.
    depth: Annotated[int, Meta(ge=0, le=8)] = 2  # Forks below the branch `main`.
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 3  # Branches at work at once.
    round: Literal["cycle", "call"] = "cycle"
    finish_siblings: bool = False  # Whether the other branches go on once one has passed.
    tokens: Positive = 2_000_000
    dollars: Dollars = 0  # 0 is no limit.
    remind_after: Seconds = 4 * 3600


class Tests(Section, frozen=True):
    runner: RunnerName = ""  # "" detects it.
    invocation: str = ""  # The owners' own line that starts the runner. "" detects it.
    support: tuple[str, ...] = ()  # Further files that serve the tests.
    # The next five replace those of the runner's profile.
    command: str = ""
    report: Annotated[str, Meta(pattern=r"^(?!/|(.*/)?\.\.(/|$))[^\x00]*$")] = ""
    files: tuple[str, ...] = ()
    folder: str = ""
    canary: str = ""
    manifests: tuple[str, ...] = ()

    setup: str = ""  # Installs dependencies.
    baseline: bool = True
    timeout: Annotated[int, Meta(ge=1, le=7200)] = 600
    verify: tuple[str, ...] = ()  # Commands that must succeed too.
    lint: tuple[str, ...] = ()  # Commands that must report nothing new.
    parallel: Annotated[int, Meta(ge=1, le=64)] = 4
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = ()
    bind: tuple[str, ...] = ()  # Files and sockets that the tests may see.
    hosts: tuple[str, ...] = ()
    network: bool = False  # Any public host, and those of the URLs in its variables.
    registries: tuple[str, ...] = ()  # Further hosts for `setup`.
    hold_out: Annotated[float, Meta(ge=0, le=0.5)] = 0  # The share that gives no feedback.
    faults: Annotated[int, Meta(ge=0, le=1000)] = 20  # How many are planted in a passing branch.
    fault_seconds: Annotated[int, Meta(ge=1, le=7200)] = 60


class Planning(Section, frozen=True):
    """The table `[spec]`."""

    align: bool = True
    confirm: bool = True


class Meetings(Section, frozen=True):
    explain: bool = True
    questions: bool = True


class Verification(Section, frozen=True):
    """The table `[verify]`."""

    # What becomes of a change that rewrites an old test, whose old form fails on the new code.
    rewritten: Literal["unverified", "refute", "allow"] = "unverified"


class Policy(Section, frozen=True):
    """The table `[suspension]`: what happens when an agent cannot go on."""

    technical: bool = True  # Whether an agent may give up.
    cognitive: bool = False  # Whether an agent may ask the supervisor.
    tries: Annotated[int, Meta(ge=1, le=10)] = 3  # The supervisor's.
    powers: tuple[Power, ...] = ()  # What the supervisor may decide without a person.
    knowledge: tuple[str, ...] = ()  # Folders that the supervisor searches.


class Approvals(Section, frozen=True):
    unattended: Literal["deny", "allow-network", "wait"] = "deny"
    timeout: Seconds = 3600


class Guardrail(Section, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=60)]
    action: Action = "pause"
    task: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    output: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    removed: Count = 0
    tokens: Count = 0
    steps: Count = 0
    repeats: Count = 0
    failures: Count = 0


class Sandbox(Section, frozen=True):
    enabled: bool = True
    kind: Literal["auto", "bubblewrap", "landlock"] = "auto"
    python: str = ""
    read: tuple[str, ...] = ()
    # For one command, with all that it starts.
    memory_mib: Count = 0  # 0 takes a quarter of the machine's.
    processes: Annotated[int, Meta(ge=16, le=10**6)] = 4096  # Each thread counts as one.
    disk_mib: Positive = 20_480
    # Ignored files and folders with such names are lent, read-only, to every workspace.
    dependencies: tuple[str, ...] = (
        ".venv",
        "venv",
        "node_modules",
        "*.egg-info",
        "*.so",
        "_version.py",
    )


class Cluster(Section, frozen=True):
    scheduler: Annotated[str, Meta(pattern=r"^((tcp|tls)://.+)?$")] = ""
    # Files for TLS. The key may be in the certificate's.
    ca: str = ""
    cert: str = ""
    key: str = ""
    wait: Seconds = 60  # For the scheduler, or for any worker.

    def __post_init__(self) -> None:
        if self.scheduler and self.scheduler.startswith("tls") != bool(self.ca and self.cert):
            raise ValueError("A tls:// scheduler goes with cluster.ca and cluster.cert")


class Board(Section, frozen=True):
    # The cards of the built-in agents.
    workers: tuple[str, ...] = ("researcher", "writer", "critic")
    officers: tuple[str, ...] = ("commander", "advocate", "challenger", "judge", "scribe")

    verdicts: Annotated[int, Meta(ge=1, le=20)] = 3  # Adverse ones, until a meeting opens.
    questions: Annotated[int, Meta(ge=0, le=20)] = 3  # The commander's rounds of questions.
    plan: Annotated[int, Meta(ge=1, le=200)] = 20  # Open tasks of one goal.
    goal_tokens: Positive = 8_000_000  # For a goal's commander and all its tasks together.
    goal_dollars: Dollars = 0
    context: Annotated[int, Meta(ge=500, le=50_000)] = 4096  # Tokens that an agent starts with.
    distil: Count = 10  # Tasks that end, between the scribe's tasks. 0 is never.
    at_work: Annotated[int, Meta(ge=1, le=1000)] = 5  # Tasks at once.
    depth: Annotated[int, Meta(ge=0, le=9)] = 3  # Of the subtasks that workers file.
    handoffs: Positive = 20
    rounds: Annotated[int, Meta(ge=1, le=100)] = 3
    offer: Seconds = 300  # To answer an offer.
    claim: Seconds = 300  # To start after a claim.
    silence: Seconds = 1800  # With no write or heartbeat.
    turn: Seconds = 600  # For a built-in worker, which then continues in the same context.
    continuations: Count = 3
    check: Seconds = 60  # Between health checks.
    long: Seconds = 7200  # Longer work is reported, and must show headway.
    flood: Positive = 300  # Writes to one task in a minute.
    free_mib: Count = 500  # With less free disk, no task is started.


class Hook(Section, frozen=True):
    events: tuple[Annotated[str, Meta(pattern=r"^[a-z_.*]{1,60}$")], ...] = ("meeting.opened",)
    url: Annotated[str, Meta(pattern=r"^(https?://.+)?$")] = ""
    command: str = ""
    call: str = ""  # FILE.py:FUNCTION or MODULE:FUNCTION.
    secret_env: str = ""  # The variable that holds the key with which a webhook is signed.
    retries: Annotated[int, Meta(ge=0, le=20)] = 5

    def __post_init__(self) -> None:
        if sum(map(bool, (self.url, self.command, self.call))) != 1:
            raise ValueError("A hook needs exactly one of url, command and call")


class Isolation(msgspec.Struct, frozen=True):
    name: str  # "bubblewrap", "landlock" or "none".
    gaps: tuple[str, ...]  # What it does not cover.
    exposed: tuple[str, ...] = ()  # What cards give to their external agents and MCP servers.


class RunSettings(msgspec.Struct, frozen=True, kw_only=True):
    """A run's resolved settings, and what was found out about its repository at the start."""

    repo: str
    origin: str = ""  # The git URL that `repo` was fetched from.
    project: str = ""  # The project whose main line the run started from.
    model: str = ""
    record: str = ""  # A file to which the model's replies are recorded.
    confirm: bool = False  # Whether a person sees the spec before coding starts.
    models: Models = Models()
    limits: Limits = Limits()
    tests: Tests = Tests()
    sandbox: Sandbox = Sandbox()
    cluster: Cluster = Cluster()
    installed: str = ""  # On a cluster's worker, the folder of the dependencies prepared there.
    isolation: tuple[Isolation, ...] = ()  # Each that the run was started or resumed under.
    attended: bool = False  # Whether a person can be expected to answer a request.
    spec: Planning = Planning()
    meetings: Meetings = Meetings()
    verify: Verification = Verification()
    suspension: Policy = Policy()
    approvals: Approvals = Approvals()
    guardrails: tuple[Guardrail, ...] = ()
    hooks: tuple[Hook, ...] = ()  # Those of one settings file: the repository's, or the home's.
    board: Board = Board()
    endpoints: dict[str, str] = {}  # Each provider's base URL, where the environment named one.
    # The flags and variables behind all this, as JSON, for a resume.
    overrides: bytes = msgspec.field(default=b"{}", name="chosen")
    team_tools: tuple[str, ...] = ()  # Described to the pm, the coder and the tester alike.
    skills: str = ""  # A tree, with a folder for each that is active.
    experience: str = ""  # What a run's coder is told of lessons and skills.
    pm_experience: str = ""  # The part of that which tells of no coder's work.
    # A document that says how `experience` was chosen.
    experience_log: str = msgspec.field(default="", name="told")
    # The dependency folders that were found in `repo`.
    dependency_dirs: tuple[str, ...] = msgspec.field(default=(), name="lent")
    # Whether a submitted change edits the sources of compiled extensions, so that none is lent.
    has_stale_builds: bool = False
    environment: str = ""  # The owners' Python environment, if it is outside `repo`.
    # The lint and type commands that the repository is set up for. Agents are only told of them.
    detected_linters: tuple[str, ...] = ()
    in_repository: bool = False  # Whether `repo` lies in a git repository.
    head: str = ""  # The commit whose history commands find.
    start: str | None = None  # The tree that the work began with, which git compares it to.
    surroundings: str = ""  # A tree: the rest of the repository, if `repo` is a sub-folder.
    appraise: bool = True  # Whether a pass is followed by coverage and planted faults.


RUN_SETTINGS = Table("setup", RunSettings, cached=True)
HOME = "home"  # The key of the settings for actors that belong to no run.
TASK_SCOPE_PREFIX = "task-"  # Before a task's id, for what stands in for its run.


def settings_of(store: Store, run: str) -> RunSettings:
    with store.read() as txn:
        return RUN_SETTINGS.find(txn, run or HOME, "run")

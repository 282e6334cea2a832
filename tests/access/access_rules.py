"""Who may do what. It is written from the manual, and imports nothing that it is a check on.

A new route, MCP tool, message body, card or level fails the walk until it has its line here.
"""


def names(text):
    return frozenset(text.split())


# Each shipped card is given to an agent with a token. These three are also the levels of people.
LEVELS = names("viewer reviewer owner")
GENERALISTS = names("generalist researcher writer critic advocate challenger judge scribe")
PROGRAMS = names("claude codex gemini opencode openclaw mini-swe-agent")
CARDS = (
    LEVELS
    | GENERALISTS
    | PROGRAMS
    | names("editor plugin worker commander pm coder tester strict-tester supervisor solo")
    | names("board branch chair desk hooks manager")
)
# Besides those, a `stranger` has no token, and the `holder` is a worker that holds the task in
# question. A `badge` is the token of that worker's program, and a `stray` one is for another task.
OWNER = names("owner")
DECIDERS = OWNER | {"reviewer"}
STARTERS = OWNER | {"editor"}
NOTERS = DECIDERS | {"editor", "plugin"}
VIEWERS = NOTERS | {"viewer"}
BOARD = VIEWERS | {"worker", "holder"}
WRITERS = BOARD - {"viewer"}
CLAIMERS = WRITERS - {"plugin"}
HOLDER = names("holder")
BADGE = names("badge")
ACTORS = CARDS | HOLDER
TOKENS = ACTORS | BADGE | {"stray"}
ANYONE = TOKENS | {"stranger"}
PEOPLE = frozenset(f"human://{level}" for level in LEVELS)  # And no agent with the same card.

TASK = "/api/projects/{project}/tasks/{task}"
_ROUTES = {
    ANYONE: """
        GET /healthz
        GET /metrics
        GET /sign-in
        GET /static/{digest}/{name}
    """,
    TOKENS: """
        GET /openapi.json
        POST /sign-out
        POST /mcp
    """,
    PEOPLE: """
        POST /sign-in
        POST /api/me/link
    """,
    ACTORS: """
        GET /api/me
        POST /api/messages
        GET /api/messages/{id}
        GET /api/inbox
        GET /api/inbox/stream
        POST /api/inbox/acknowledgements
        POST /api/inbox/{id}/reply
        GET /api/groups
        POST /api/groups
        GET /api/content
        POST /api/content
    """,
    BOARD: f"""
        GET /api/projects
        GET /api/projects/{{project}}
        GET /api/projects/{{project}}/recipes
        GET /api/projects/{{project}}/tasks
        GET {TASK}/decisions
        GET {TASK}/observations
        GET {TASK}/reviews
        GET {TASK}/attempts
        GET {TASK}/checkpoints
        GET {TASK}/injections
        GET {TASK}/brief
        GET /api/team
        GET /api/mail
        POST /api/mail
        GET /api/mail/{{id}}
        POST /api/mail/{{id}}/read
    """,
    BOARD | BADGE: f"""
        GET {TASK}
        GET {TASK}/events
        GET {TASK}/comments
        GET {TASK}/outputs
        GET {TASK}/outputs/{{number}}
    """,
    WRITERS | BADGE: f"""
        POST {TASK}/comments
        POST {TASK}/observations
    """,
    WRITERS: f"POST {TASK}/decline",
    CLAIMERS: f"""
        POST {TASK}/claim
        POST {TASK}/reviews
    """,
    DECIDERS | HOLDER | BADGE: f"""
        POST {TASK}/progress
        POST {TASK}/decisions
    """,
    DECIDERS | HOLDER: f"""
        POST {TASK}/status
        POST {TASK}/outputs
        POST {TASK}/resolutions
    """,
    HOLDER: f"""
        POST {TASK}/handoff
        POST {TASK}/checkpoints
    """,
    OWNER | HOLDER: "POST /api/projects/{project}/tasks",
    VIEWERS | HOLDER: f"GET {TASK}/context",
    VIEWERS: """
        GET /api/events
        GET /api/log
        GET /api/waiting
        GET /api/runs
        GET /api/runs/{run}
        GET /api/runs/{run}/spec
        GET /api/runs/{run}/verification
        GET /api/runs/{run}/log
        GET /api/runs/{run}/follow
        GET /api/runs/{run}/trail
        GET /api/runs/{run}/tree
        GET /api/runs/{run}/work
        GET /api/runs/{run}/patch
        GET /api/meetings
        GET /api/meetings/{meeting}
        GET /api/meetings/{meeting}/diff
        GET /api/meetings/{meeting}/graph
        GET /api/meetings/{meeting}/verdict
        GET /api/meetings/{meeting}/interface
        GET /api/meetings/{meeting}/record
        GET /api/meetings/{meeting}/scratch/{branch}
        GET /api/meetings/{meeting}/scratch/{branch}/commands
        GET /api/meetings/{meeting}/presence
        POST /api/meetings/{meeting}/presence
        GET /api/approvals
        GET /api/grants
        GET /api/archive
        GET /api/changes
        GET /api/changes/file
        GET /api/snapshots
        GET /api/snapshots/{snapshot}
        GET /api/snapshots/{snapshot}/trace
        GET /api/snapshots/{snapshot}/side-chain
        GET /api/snapshots/{snapshot}/diff/{other}
        GET /api/snapshots/{snapshot}/files
        GET /api/snapshots/{snapshot}/bytes
        GET /api/projects/{project}/line
        GET /api/projects/{project}/patch
        GET /api/schedules
        GET /api/goals
        GET /api/goals/{goal}
        GET /api/goals/{goal}/plans
        GET /api/lessons
        GET /api/lessons/{lesson}
        GET /api/skills
        GET /api/skills/{skill}
        GET /api/notifications
        POST /api/notifications/seen
        GET /api/settings
        GET /api/cards
        GET /api/agent
        GET /api/agents
        GET /api/users

        GET /
        GET /agents
        GET /archive
        GET /board
        GET /cards
        GET /goals
        GET /goals/{id}
        GET /lessons
        GET /mail
        GET /meetings/{id}
        GET /meetings/{id}/changes
        GET /meetings/{id}/evidence
        GET /meetings/{id}/modules
        GET /meetings/{id}/questions
        GET /meetings/{id}/record.md
        GET /meetings/{id}/scratch
        GET /notifications
        GET /parts/diff
        GET /parts/node/{snapshot}
        GET /parts/output/{id}
        GET /parts/side-chain/{snapshot}
        GET /parts/verdict/{run}
        GET /parts/work/{run}
        GET /permissions
        GET /projects
        GET /projects/{id}
        GET /projects/{id}/work.patch
        GET /runs/{run}
        GET /runs/{run}/apply
        GET /runs/{run}/meetings
        GET /runs/{run}/messages
        GET /runs/{run}/work
        GET /runs/{run}/work.patch
        GET /settings
        GET /skills/{name}
        GET /snapshots/{snapshot}
        GET /snapshots/{snapshot}/diff/{other}
        GET /snapshots/{snapshot}/download/{name}
        GET /tasks/{id}
        GET /tasks/{id}/context
        GET /tasks/{id}/download/{name}
    """,
    NOTERS: "POST /api/meetings/{meeting}/notes",
    STARTERS: """
        POST /api/runs
        POST /api/verifications
        POST /api/feedback
    """,
    DECIDERS: f"""
        POST /api/runs/{{run}}/pause
        POST /api/meetings
        POST /api/meetings/{{meeting}}/questions
        POST /api/meetings/{{meeting}}/tools/{{name}}
        POST /api/meetings/{{meeting}}/decisions
        POST /api/meetings/{{meeting}}/scratch/{{branch}}
        DELETE /api/meetings/{{meeting}}/scratch/{{branch}}
        POST /api/meetings/{{meeting}}/scratch/{{branch}}/commands
        POST /api/meetings/{{meeting}}/scratch/{{branch}}/stop
        POST /api/projects/{{project}}/archive
        POST {TASK}/archive
        POST /api/goals/{{goal}}/decisions
    """,
    OWNER: """
        POST /api/runs/{run}/resume
        POST /api/runs/{run}/versions
        POST /api/runs/{run}/steer
        POST /api/runs/{run}/apply
        POST /api/approvals/{id}
        GET /api/store/check
        POST /api/store/gc
        POST /api/store/backups
        DELETE /api/grants/{id}
        POST /api/snapshots
        POST /api/snapshots/{snapshot}/checkout
        POST /api/projects
        POST /api/projects/{project}
        POST /api/projects/{project}/apply
        POST /api/projects/{project}/sync
        POST /api/projects/{project}/resolutions
        POST /api/projects/{project}/tasks/{task}/revert
        POST /api/projects/{project}/tasks/{task}
        POST /api/projects/{project}/tasks/{task}/move
        POST /api/discoveries
        POST /api/schedules
        DELETE /api/schedules/{id}
        POST /api/goals
        POST /api/goals/{goal}/messages
        POST /api/goals/{goal}/budget
        POST /api/lessons
        POST /api/lessons/{lesson}
        POST /api/lessons/{lesson}/skill
        POST /api/skills/{skill}
        POST /api/agents
        DELETE /api/agents/{id}
        POST /api/cards
        POST /api/users
        POST /api/users/{name}/token
        DELETE /api/users/{name}
        POST /api/users/{name}
        GET /workspace
        GET /trust
        GET /parts/check
        GET /api/settings/file
        POST /api/settings/file
        GET /api/folders
        POST /api/folders
        GET /api/folders/commands
        POST /api/folders/commands
        POST /api/folders/stop
        POST /api/tools/{name}
        POST /api/settings
        POST /api/trust
        POST /api/init
        POST /api/doctor
        POST /api/demo
        POST /api/trials
        POST /api/history/commits
        POST /api/history/replays
        POST /api/history/trials
        POST /api/history/verifications
        POST /api/runs/{run}/reproductions
    """,
}
ROUTES = {
    line.strip(): who for who, text in _ROUTES.items() for line in text.split("\n") if line.strip()
}

# An MCP tool has the rule of its route.
TOOLS = {
    "verify": "POST /api/feedback",
    "start_run": "POST /api/runs",
    "list_runs": "GET /api/runs",
    "show_run": "GET /api/runs/{run}",
    "follow": "GET /api/runs/{run}/follow",
    "show_spec": "GET /api/runs/{run}/spec",
    "steer_run": "POST /api/runs/{run}/steer",
    "search_archive": "GET /api/archive",
    "list_meetings": "GET /api/meetings",
    "show_meeting": "GET /api/meetings/{meeting}",
    "show_diff": "GET /api/meetings/{meeting}/diff",
    "note_in_meeting": "POST /api/meetings/{meeting}/notes",
    "decide_meeting": "POST /api/meetings/{meeting}/decisions",
    "list_approvals": "GET /api/approvals",
    "answer_approval": "POST /api/approvals/{id}",
    "list_projects": "GET /api/projects",
    "list_tasks": "GET /api/projects/{project}/tasks",
    "add_task": "POST /api/projects/{project}/tasks",
    "show_task": f"GET {TASK}",
    "claim_task": f"POST {TASK}/claim",
    "set_status": f"POST {TASK}/status",
    "report_progress": f"POST {TASK}/progress",
    "show_brief": f"GET {TASK}/brief",
    "read_thread": f"GET {TASK}/events",
    "add_comment": f"POST {TASK}/comments",
    "add_output": f"POST {TASK}/outputs",
    "list_outputs": f"GET {TASK}/outputs",
    "show_output": f"GET {TASK}/outputs/{{number}}",
    "add_decision": f"POST {TASK}/decisions",
    "add_observation": f"POST {TASK}/observations",
    "add_review": f"POST {TASK}/reviews",
    "hand_off": f"POST {TASK}/handoff",
    "send_mail": "POST /api/mail",
    "list_mail": "GET /api/mail",
    "receive": "GET /api/inbox",
    "acknowledge_mail": "POST /api/inbox/acknowledgements",
}

# The board weighs each of these itself, so sent as a bare message it has the rule of its route.
PROPOSALS = {
    "file_task": ROUTES["POST /api/projects/{project}/tasks"],
    "change_task": ROUTES[f"POST {TASK}"],
    "claim": ROUTES[f"POST {TASK}/claim"],
    "decline": ROUTES[f"POST {TASK}/decline"],
    "set_status": ROUTES[f"POST {TASK}/status"],
    "progress": ROUTES[f"POST {TASK}/progress"],
    "add_comment": ROUTES[f"POST {TASK}/comments"],
    "hand_off": ROUTES[f"POST {TASK}/handoff"],
    "add_output": ROUTES[f"POST {TASK}/outputs"],
    "add_decision": ROUTES[f"POST {TASK}/decisions"],
    "add_observation": ROUTES[f"POST {TASK}/observations"],
    "resolve": ROUTES[f"POST {TASK}/resolutions"],
    "add_review": ROUTES[f"POST {TASK}/reviews"],
    "add_checkpoint": ROUTES[f"POST {TASK}/checkpoints"],
    "archive_task": ROUTES[f"POST {TASK}/archive"],
    "move_task": ROUTES[f"POST {TASK}/move"],
    "archive_done": DECIDERS,
    "send_mail": BOARD,
    "read_mail": BOARD,
    **dict.fromkeys(
        names("tell set_budget put_lesson put_project put_schedule alert serve forget_person"),
        OWNER,
    ),
    "put_line": OWNER,
}

# For each role that the runtime plays, the topics that it takes, and from whom besides an owner.
# These answer whoever asks them. An answer counts only if it names a question that is still open.
ANSWERERS = names("board chair desk manager plugin")
TESTERS = names("tester strict-tester")
CREW = GENERALISTS | {"commander"}
ADVISED = TESTERS | {"pm", "coder"}
SPECIFIERS = TESTERS | {"pm", "supervisor"}


def _agent(boss, resumed_by="", paused_by="", steered_by="", recalled_by=""):
    return {
        "assign": names(boss),
        "stop": names(boss),
        "carry_on": names(resumed_by),
        "set_paused": names(paused_by),
        "steer": names(steered_by),
        "recall": names(recalled_by),
        "answer": names(""),
        **dict.fromkeys(names("advised heard understood refused"), ANSWERERS),
    }


TAKES = {
    "manager": {
        **dict.fromkeys(names("begin correct redefine go_on abort"), names("board")),
        **dict.fromkeys(names("follow_up resubmit proceed recast"), names("")),
        **dict.fromkeys(names("call_meeting ask"), names("reviewer")),
        "pause": names("board reviewer"),
        "decide": names("chair"),
        "blocked": ADVISED,
        "turned": names("coder"),
        "halted": SPECIFIERS | {"coder", "branch"},
        **dict.fromkeys(
            names("reported stuck round_over opened refused"), ANSWERERS | SPECIFIERS | {"branch"}
        ),
    },
    "branch": {
        **dict.fromkeys(names("round carry_on_with stop"), names("manager")),
        **dict.fromkeys(names("reported stuck refused"), ANSWERERS | {"coder"}),
    },
    "chair": {
        **dict.fromkeys(names("convene adjourn"), names("manager board")),
        "add_note": names("reviewer editor plugin"),
        "decide": names("reviewer"),
        **dict.fromkeys(names("decided refused"), ANSWERERS),
    },
    "desk": {
        **dict.fromkeys(names("take checkout use_tool deliver plan_revert"), names("")),
        **dict.fromkeys(names("run_in_folder stop_in_folder"), names("")),
        **dict.fromkeys(names("try_out stop_command"), names("reviewer")),
        "export": VIEWERS,
    },
    "board": {
        **dict.fromkeys(names("decide answer"), names("chair")),  # The board asks more of both.
        "posted": CREW | WRITERS,  # It counts only from a worker that the board has put to work.
        "halted": CREW,
        **dict.fromkeys(names("reported stuck understood refused"), ANSWERERS | CREW),
    },
    "hooks": {},
    "coder": _agent("manager branch", "manager branch", "manager", "manager", "manager"),
    **dict.fromkeys(
        ("pm", "tester", "supervisor"), _agent("manager", "manager", "manager", "manager")
    ),
    **dict.fromkeys(("generalist", "commander"), _agent("board", steered_by="board")),
    "solo": _agent(""),
}

# These roles take whatever reaches them, by its topic or by its kind.
_ANY_INBOX = {
    **dict.fromkeys(names("offer assigned withdrawn mentioned letter"), names("board")),
    "response": ANSWERERS,
}
_PEERS = {"text": names("reviewer worker"), "query": names("plugin"), "notify": names("plugin")}
INBOXES = {
    "person": _ANY_INBOX
    | {
        "text": names("editor plugin worker"),
        "notice": ADVISED | SPECIFIERS | CREW | names("board chair hooks manager solo"),
        "response": ANSWERERS | ADVISED | CREW | {"solo"},
        "halted": names("solo"),
    },
    "plugin": _ANY_INBOX | _PEERS,
    "worker": _ANY_INBOX | _PEERS,
    "editor": _ANY_INBOX,
    "any": _ANY_INBOX,
}

# No actor of the runtime's takes these from any sender, not even from an owner.
FROM_THE_ROUTER = names("""
    event failed escalation crashed
    acted thought asks lapsed landed launched surveyed checked due finished
    appraised overdue fired again ring merged waited measured rejected tested spec_settled
    suite_settled tools_called folder_read
""")
EFFECTS = names("""
    act think work land launch survey check appraise fire merge examine check_tests check_spec
    measure read_folder
""")
FOR_INBOXES = names(
    "text notice offer assigned withdrawn mentioned letter committed remark exchange rouse"
)
BASES = names("system_message untyped_body proposal on_task file_request")

"""One budget decides how long an agent may work. The replies and their usage are scripted."""

import pytest
from support.command import branches
from support.files import write
from support.script import RIGHT, call, opening

READ = 5800  # The tokens of one read of a large file.


def reading(repo, count, cached):
    """The coder reads `count` large files, and then hands in."""
    write(repo, {f"{n}.txt": f"File {n}.\n" for n in range(count)})
    script = opening()
    for n in range(count):
        usage = {"input": READ, "cached": n * READ} if cached else {"input": n * READ}
        script.say("main", call("read_file", path=f"{n}.txt"), usage=usage)
    return script.code("main", RIGHT)


@pytest.mark.parametrize(
    ("count", "cached", "flags"),
    [(40, True, ()), (20, False, ()), (110, False, ("--budget", 10**8))],
)
def test_only_the_runs_budget_limits_long_work(fm, repo, count, cached, flags):
    main = branches(fm.run(reading(repo, count, cached), *flags))["main"]
    assert main["passes"] and main["usage"]["calls"] == count + 1
    assert "Finish now" not in fm.heard(main["snapshot"])


def test_an_agent_is_told_to_finish_in_time_to_hand_in(fm, repo):
    main = branches(fm.run(reading(repo, 10, cached=False), "--budget", 50 * READ))["main"]
    assert main["passes"] and fm.heard(main["snapshot"]).count("Finish now") == 1

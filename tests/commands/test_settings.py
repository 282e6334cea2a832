import pytest
from folkmoot.runtime.config import merging, variables
from folkmoot.storage.errors import Error
from support.files import write


@pytest.fixture
def load(store, tmp_path, repo):
    def loading(own="", home="", flags=None, **environment):
        write(tmp_path, {"home/folkmoot.toml": home, "repo/folkmoot.toml": own})
        choices = variables.read_overrides(flags or {}, environment)
        return merging.load(store, tmp_path / "home", repo, choices)[0]

    return loading


def test_flags_beat_variables_beat_the_repository_beats_the_home(load):
    limits = load(
        own="[limits]\ntokens = 2\nwidth = 2\ndepth = 2",
        home="[limits]\ntokens = 1\nwidth = 1\ndepth = 1\nrounds = 1",
        flags={"limits": {"tokens": 4}},
        FOLKMOOT_LIMITS_TOKENS="3",
        FOLKMOOT_LIMITS_WIDTH="3",
    ).limits
    assert (limits.tokens, limits.width, limits.depth, limits.rounds) == (4, 3, 2, 1)


def test_a_providers_key_picks_a_model(load):
    assert load(OPENAI_API_KEY="x").model.startswith("openai:")
    assert load('model = "OpenAI:Mine"', ANTHROPIC_API_KEY="x").model == "openai:Mine"


def test_a_file_as_people_save_it_reads_the_same(load):
    assert load("\ufeff\r\n[Limits]\r\n\r\nWidth = 2\r\n") == load("[limits]\nwidth = 2\n")


def test_an_unknown_key_names_the_file_and_the_nearest_key(load):
    with pytest.raises(Error, match=r"folkmoot\.toml .*'limits\.widht'.*'limits\.width'"):
        load("[limits]\nwidht = 2")


@pytest.mark.parametrize(
    "text",
    [
        "[sandbox]\nenabled = false",
        "[sandbox]\nread = ['~']",
        "[tests]\nnetwork = true",
        "[tests]\npass_env = ['OPENAI_API_KEY']",
        "[MODELS]\nBase-URL = 'http://127.0.0.1:1'",
    ],
)
def test_only_the_home_may_loosen_things_without_trust(load, text):
    assert load(home=text) != load()
    with pytest.raises(Error, match="folkmoot trust"):
        load(text)


def test_trust_covers_exactly_the_content_that_was_approved(fm, repo):
    command = "tool", "run_command", "--dir", repo, "--args", '{"command": "true"}'
    write(repo, {"folkmoot.toml": "cards = ['c.toml']", "c.toml": "role = 'coder'"})
    assert fm("trust", repo)["trusted"] and fm(*command)["ok"]
    write(repo, {"c.toml": "role = 'coder'\nprompt = 'Another.'"})
    assert "not trusted" in fm.error(*command)


def test_a_misspelt_variable_is_named_and_another_programs_is_left_alone():
    with pytest.raises(Error, match="Did you mean FOLKMOOT_LIMITS_WIDTH"):
        variables.read_overrides({}, {"FOLKMOOT_LIMITS_WIDHT": "2"})
    assert (
        variables.read_overrides({}, {"FOLKMOOT_HOOK_SECRET": "x", "FOLKMOOT_TOKEN": "x"}).variables
        == {}
    )

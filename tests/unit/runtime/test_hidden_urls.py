"""A hook's URL is hidden in the text of the settings, however it is written, and is kept."""

import pytest
from folkmoot.runtime.config.hidden_urls import HiddenUrls
from folkmoot.storage.errors import Error

GATEWAY = '[models]\nbase_url = "https://gateway.test/v1"\n'


@pytest.mark.parametrize(
    "hook",
    [
        '[[hooks]]\nurl = "https://chat.test/Key"',
        "[[HOOKS]]\n'URL'='https://Key.test'",
        '[[hooks]]\nurl = "\\u0068ttps://chat.test/it\'s \\"Key"',
        '[[hooks]]\nurl = """\nhttps://chat.test/\\\n  Key"""',
        '[[hooks]]\ncommand = "curl -d @- https://chat.test/Key"',
        '# url = "https://chat.test/Key"',
        '[[hooks]]\nurl = "chat.test/Key',
        "[[hooks]\nurl = chat.test/Key",
        '[[hook]]\nulr = "https://chat.test/Key"',
        'url = "https://chat.test/Key"',
    ],
)
def test_a_url_is_hidden_and_comes_back(hook):
    text = f"{GATEWAY}{hook}\n"
    urls = HiddenUrls(text)
    assert "Key" not in urls.hide(text)
    assert urls.restore(urls.hide(text)) == text


def test_other_urls_are_shown_and_a_mark_follows_its_hook():
    first, second = (f'[[hooks]]\nurl = "https://chat.test/{key}"\n' for key in "AB")
    urls = HiddenUrls(GATEWAY + first + second)
    shown = urls.hide(GATEWAY + first + second)
    assert shown.startswith(GATEWAY)
    assert urls.restore(shown[shown.rindex("[[hooks]]") :]) == second
    with pytest.raises(Error, match="stands for no URL"):
        urls.restore(shown.replace("URL 2", "URL 3"))

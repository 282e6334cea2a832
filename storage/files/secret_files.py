"""Files that are known to hold secrets, by their names or by their content."""

import re

_NAMES = re.compile(
    rb"""/(
        [^/]*\.env | \.env(rc)?([._-][^/]*)? | \.flaskenv | \.dev\.vars | \.secrets(/.*)?
      | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | [^/]*\.(key|p12|pfx|jks|keystore|ppk|kdbx)
      | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|s3cfg|vault-token)
      | \.?(credentials|secrets)\.(json|toml|ya?ml) | client_secret[^/]*\.json
      | [^/]*\.tfstate(\.backup)? | [^/]*\.tfvars
      | \.aws/credentials | \.docker/config\.json | \.kube/config | \.(ssh|gnupg)/.*
    )\Z""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_EXAMPLES = re.compile(rb"(^|[._-])(example|sample|template|dist|defaults)([._-]|$)", re.IGNORECASE)
# What an editor or a person adds to the name of a copy.
_COPY = re.compile(
    rb"(~|\#|\.(bak|backup|old|orig|save|tmp|sw[a-p]|~?\d+)|[ _-]+copy( \d+)?| \(\d+\))+\Z",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(
    rb'(^(\xef\xbb\xbf)?[ \t]*|"private_key"\s*:\s*")-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY',
    re.MULTILINE,
)
HEAD = 32 << 10  # Bytes. A key may follow a chain of certificates.


def is_secret(path: bytes, content: bytes) -> bool:
    """Whether the file may hold a secret. The first `HEAD` bytes of its content are enough."""
    folder, slash, name = path.rpartition(b"/")
    original = _COPY.sub(b"", name).removeprefix(b"#")
    if _NAMES.search(b"/" + folder + slash + original) and not _EXAMPLES.search(original):
        return True
    is_possible = content.find(b"PRIVATE KEY", 0, HEAD) >= 0  # Much quicker than the pattern.
    return is_possible and bool(_PRIVATE_KEY.search(content, 0, HEAD))

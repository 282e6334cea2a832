"""Files that are known to hold secrets, by their names or by how they begin."""

import re

_NAMES = re.compile(
    rb"""(^|/)(
        [^/]*\.env | \.env[._-][^/]* | \.envrc | \.dev\.vars
      | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | [^/]*\.(key|p12|pfx|jks|keystore|ppk|kdbx)
      | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|s3cfg|vault-token)
      | \.?(credentials|secrets)\.(json|toml|ya?ml) | client_secret[^/]*\.json
      | [^/]*\.tfstate(\.backup)? | [^/]*\.tfvars
      | \.aws/credentials | \.docker/config\.json | \.kube/config | \.(ssh|gnupg)/.*
    )\Z""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_EXAMPLES = re.compile(rb"(^|[._-])(example|sample|template|dist|defaults)([._-]|$)", re.IGNORECASE)
_PEM = re.compile(rb"(\xef\xbb\xbf)?\s*(-----BEGIN |Bag Attributes)")
_PRIVATE = re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY")
_SERVICE_ACCOUNT = re.compile(rb'\s*\{[^{]*?"private_key"\s*:\s*"-----BEGIN ')
HEAD = 32 << 10  # Bytes. A key may follow a chain of certificates.


def is_secret(path: bytes, content: bytes) -> bool:
    """The first `HEAD` bytes of the content are enough."""
    if _NAMES.search(path) and not _EXAMPLES.search(path.rpartition(b"/")[2]):
        return True
    if _PEM.match(content, 0, HEAD):
        return bool(_PRIVATE.search(content, 0, HEAD))
    return bool(_SERVICE_ACCOUNT.match(content, 0, HEAD))

"""Checks each of Folkmoot's calls against GitHub's OpenAPI description, with no network.

    PYTHONPATH=tests python tests/live/github_description.py api.github.com.json

The file is in github/rest-api-description, and in the npm package @octokit/openapi. A server on
loopback checks each request against it, and answers with the description's own example.
"""

import json
import re
import sys
from pathlib import Path

import jsonschema
from folkmoot.runtime.forge.addresses import Link, Repository
from folkmoot.runtime.forge.api import Forge
from folkmoot.runtime.forge.tokens import Account
from msgspec import inspect
from support.scripted_github import Answer, GitHub

DESCRIPTION = json.loads(Path(sys.argv[1]).read_text())


def resolved(node):
    while "$ref" in node:
        keys = node["$ref"].split("/")[1:]
        node = DESCRIPTION
        for key in keys:
            node = node[key]
    return node


def operation_of(request):
    for template in sorted(DESCRIPTION["paths"], key=lambda path: path.count("{")):
        if re.fullmatch(re.sub(r"\{[^}]+\}", "[^/]+", template), request.path):
            return DESCRIPTION["paths"][template][request.method.lower()]
    raise LookupError(request.path)


class Described(GitHub):
    schema = None  # Of the last answer.

    def answer(self, request):
        operation = operation_of(request)
        assert not operation.get("deprecated")
        parameters = {p["name"]: p for p in map(resolved, operation.get("parameters", []))}
        for name, value in request.query.items():
            typed = int(value) if value.isdigit() else value
            jsonschema.validate(typed, resolved(parameters[name]["schema"]))
        if request.body is not None:
            schema = resolved(operation["requestBody"]["content"]["application/json"]["schema"])
            assert request.body.keys() <= schema["properties"].keys()
            jsonschema.validate(request.body, schema | {"components": DESCRIPTION["components"]})
        status = min(code for code in operation["responses"] if code.startswith("2"))
        print(f"{operation['operationId']}: the request fits")
        content = resolved(operation["responses"][status]).get("content")
        if not content:
            return Answer(None, int(status))
        self.schema = content["application/json"]["schema"]
        example = resolved(next(iter(content["application/json"]["examples"].values())))
        if "$ref" in example["value"]:
            example = resolved(example["value"])
        return Answer(example["value"], int(status))


def check_fields(record, schema, where):
    """Whatever a record needs is always there, and it takes null wherever that may come."""
    schema = resolved(schema)
    schema = resolved(schema.get("items") or schema.get("oneOf", [schema])[0])
    for field in record.fields:
        name = f"{where}.{field.name}"
        if field.name == "merge_base":  # Gitea's.
            continue
        described = resolved(schema["properties"][field.name])
        kinds = getattr(field.type, "types", [field.type])
        takes_null = any(isinstance(kind, inspect.NoneType) for kind in kinds)
        assert not field.required or field.name in schema["required"], name
        assert takes_null or not described.get("nullable"), name
        for kind in kinds:
            if isinstance(kind, inspect.StructType):
                check_fields(kind, described, name)


with Described() as server:
    forge = Forge(Account(server.url, "github", "a test", "token"))
    repository = Repository(server.url, "octocat", "Hello-World")
    link = Link(repository, "pull request", 1347)
    calls = [
        forge.user,
        lambda: forge.repository(repository),
        lambda: forge.issue(link),
        lambda: forge.pull_request(link),
        lambda: next(forge.pull_requests_from(repository, repository, "new-topic")),
        lambda: forge.create_pull_request(repository, head="a", base="b", title="c", body="d"),
        lambda: forge.edit_pull_request(link, body="a"),
        lambda: next(forge.comments(link)),
        lambda: forge.create_comment(link, "a"),
        lambda: forge.edit_comment(link, 1, "a"),
        lambda: forge.delete_comment(link, 1),
    ]
    for call in calls:
        if (result := call()) is not None:
            check_fields(inspect.type_info(type(result)), server.schema, type(result).__name__)
    print(f"All {len(calls)} calls fit version {DESCRIPTION['info']['version']}.")

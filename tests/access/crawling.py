"""Reading all that a service shows one caller, by every route, page, stream and MCP tool."""

import base64
import binascii
import html
import itertools
import json
import re

import access_rules as rules
import httpx2
from folkmoot.runtime.operations.catalog import OPERATIONS
from msgspec.structs import fields
from support.service import bearer

KINDS = {kind.ROUTE: kind for kind in OPERATIONS.values()}
READING = [route for route in rules.ROUTES if route.startswith("GET ")]
SHAPES = {
    route: re.compile(re.sub(r"{\w+}", "[^/]+", route.removeprefix("GET "))) for route in READING
}
STREAMS = ("GET /api/events", "GET /api/inbox/stream")
# What `{id}` or `{name}` stands for, by the path's part before it.
ID_AFTER = {"meetings": "meeting", "tasks": "task", "output": "task", "goals": "goal"}
ID_AFTER |= {"projects": "project", "mail": "mail", "messages": "message", "skills": "skill"}
PAGE_QUERIES = {
    "GET /mail": ("id",),
    "GET /parts/output/{id}": ("number",),
    "GET /parts/work/{run}": ("agent",),
    "GET /tasks/{id}/download/{name}": ("number",),
}
SWITCHES = ("all", "archived", "patch")


def with_base64_decoded(text):
    parts = [text]
    for encoded in re.findall(r'"([A-Za-z0-9+/]{16,}={0,2})"', text):
        try:
            parts.append(base64.b64decode(encoded).decode(errors="replace"))
        except binascii.Error:
            continue
    return "\n".join(parts)


class Crawl:
    """`known` has the values to try for each name of a field. `seen` is the text at each place."""

    def __init__(self, service, token, known):
        headers = bearer(token) if token else {}
        self._http = httpx2.Client(base_url=service.url, headers=headers, timeout=90)
        self._known = known | {"id": known["mail"]}
        self.seen, self.answered = {}, set()

    def everything(self):
        for route in READING:
            if route in STREAMS:
                self._stream(route)
            else:
                for path in self._paths(route):
                    self._get(path)
        self._tools()
        self._follow_links_and_references()
        return self

    def places_of(self, mark):
        return sorted(place for place, text in self.seen.items() if mark in text)

    def _get(self, path):
        response = self._http.get(path)
        assert response.status_code < 500, path
        text = response.text
        if "html" in response.headers["content-type"]:  # Highlighting can split a word.
            text += html.unescape(re.sub(r"<[^>]*>", "", text))
        self.seen[path] = with_base64_decoded(text)
        if response.is_success:
            bare = path.partition("?")[0]
            self.answered.update(route for route, shape in SHAPES.items() if shape.fullmatch(bare))

    def _choices(self, names):
        """Every way to give `names` their known values."""
        for values in itertools.product(*(self._known.get(name, ["x"]) for name in names)):
            yield dict(zip(names, values, strict=True))

    def _queries(self, route, in_path):
        if not (kind := KINDS.get(route)):
            return [{}, *self._choices(PAGE_QUERIES.get(route, ()))]
        others = [field for field in fields(kind) if field.name not in in_path]
        names = {field.name for field in others}
        always = {
            name: value for name, value in {"limit": 1000, "wait": 0}.items() if name in names
        }
        needed = [always | c for c in self._choices([f.name for f in others if f.required])]
        optional = [{}, *({name: "true"} for name in names.intersection(SWITCHES))]
        for field in others:
            if not field.required and field.name in ("run", "text", "path", "number"):
                optional += self._choices([field.name])
        return [query | more for query in needed for more in optional]

    def _paths(self, route):
        template = route.removeprefix("GET ")
        in_path = re.findall(r"{(\w+)}", template)
        template = re.sub(
            r"(\w+)/{(?:id|name)}", lambda m: f"{m[1]}/{{{ID_AFTER.get(m[1], 'name')}}}", template
        )
        for choice in self._choices(re.findall(r"{(\w+)}", template)):
            for query in self._queries(route, in_path):
                yield str(httpx2.URL(template.format(**choice), params=query))

    def _stream(self, route):
        """Up to the second heartbeat, which comes once it has nothing more."""
        path, lines = route.removeprefix("GET "), []
        query = {"after": 0} if path == "/api/events" else {}
        with self._http.stream("GET", path, params=query) as response:
            for line in response.iter_lines():
                lines.append(line)
                if lines.count(": heartbeat") == 2:
                    self.answered.add(route)
                    break
        self.seen[path] = "\n".join(lines)

    def _tools(self):
        accept = {"Accept": "application/json, text/event-stream"}
        for tool, route in rules.TOOLS.items():
            if route not in READING:
                continue
            needed = [field.name for field in fields(KINDS[route]) if field.required]
            for arguments in self._choices(needed):
                call = {"name": tool, "arguments": arguments}
                request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
                text = self._http.post("/mcp", json=request, headers=accept).text
                self.seen[f"MCP {json.dumps(call)}"] = text

    def _follow_links_and_references(self):
        """Of links that differ only in the values of their queries, a few are enough."""
        searched, tried = set(), {}
        while fresh := [place for place in self.seen if place not in searched]:
            searched.update(fresh)
            text = "\n".join(self.seen[place] for place in fresh)
            for ref in set(re.findall(r"\b[0-9a-f]{32}\b", text)):
                if (path := f"/api/content?ref={ref}") not in self.seen:
                    self._get(path)
            links = map(html.unescape, re.findall(r'(?:href|data-src)="(/[^"#]*)', text))
            for link in sorted(set(links) - self.seen.keys()):
                shape = re.sub(r"=[^&]*", "", link)
                tried[shape] = tried.get(shape, 0) + 1
                if tried[shape] <= 6 and not link.startswith("/static/"):
                    self._get(link)

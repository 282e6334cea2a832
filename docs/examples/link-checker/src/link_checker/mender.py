"""A coder for a run. It points each link to a file that has moved at the file's new place."""

import posixpath
from urllib.parse import quote

from folkmoot.actors import Agent, Assignment

from .links import BrokenLink, broken_links


class LinkMender(Agent):
    def on_assignment(self, assignment: Assignment) -> None:
        if assignment.step != "build":
            self.give_up("I only mend links to files that have moved.")
            return
        broken = broken_links(self.files(), self.read)
        for link in broken:
            self.mend(link)
        if left := broken_links(self.files(), self.read):
            self.give_up("\n".join(map(str, left)), "Mend these links by hand.")
        else:
            self.hand_in("submit", summary=f"Links mended: {len(broken)}.")

    def mend(self, link: BrokenLink) -> None:
        """Mend the link if exactly one file has the name that it ends in."""
        address, mark, anchor = link.target.partition("#")
        name = posixpath.basename(address)
        places = [path for path in self.files() if posixpath.basename(path) == name]
        if link.problem != "no such file" or len(places) != 1:
            return
        moved = posixpath.relpath(places[0], posixpath.dirname(link.page) or ".")
        text = self.read(link.page)
        old = f"]({quote(address)}{mark}{anchor})"
        self.write(link.page, text.replace(old, f"]({quote(moved)}{mark}{anchor})"))

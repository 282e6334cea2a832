"""Agents that find and mend broken links in Markdown, with no model."""

"""A build's outcome for CI: JUnit XML for the server, and Markdown for a pull request."""

from modelbuild_ci.markup import markdown_table, markdown_text

__all__ = ["markdown_table", "markdown_text"]

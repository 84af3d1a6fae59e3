"""The manual's table of commands is drawn from the server's. `python -m tests.test_resp_docs` rewrites it."""

from pathlib import Path

from leaderboard.resp import introspection  # noqa: F401  # it completes the table
from leaderboard.resp.table import LISTED

PAGE = Path(__file__).parents[1] / "docs" / "redis.md"
HEAD = "| Group | Command | Scope |\n|---|---|---|\n"
GROUPS = {
    "sorted-set": "Sorted sets",
    "hash": "Hashes",
    "generic": "Keys",
    "transactions": "Transactions",
    "connection": "Connection",
    "server": "Server",
}


def current_page():
    page = PAGE.read_text().partition(HEAD)[0] + HEAD
    for listed in sorted(LISTED.values(), key=lambda each: ([*GROUPS].index(each.group), each.command.name)):
        syntax = listed.syntax.replace("|", "\\|")
        page += f"| {GROUPS[listed.group]} | `{syntax}` | {listed.scope or ''} |\n"
    return page


def test_the_manual_lists_the_commands_of_the_table():
    assert PAGE.read_text() == current_page(), "Run `python -m tests.test_resp_docs`"


if __name__ == "__main__":
    PAGE.write_text(current_page())

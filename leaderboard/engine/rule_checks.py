"""Refuses rules that cannot work together, and spells the others one way."""

from datetime import UTC
from typing import Any

import msgspec
from msgspec.structs import replace

from leaderboard import codec, limits
from leaderboard.core.layout import RULED, Layout
from leaderboard.core.state import State
from leaderboard.errors import Invalid
from leaderboard.rules import NULL, Rules
from leaderboard.schedule import duration


def _refuse(field: str, reason: str) -> Invalid:
    return Invalid("invalid_rules", f"{field}: {reason}")


def stored_form(rules: Rules) -> bytes:
    if (rules.score_type == "decimal") != (rules.decimals is not None):
        raise _refuse("decimals", "Give it, from 1 to 9, if and only if score_type is `decimal`.")
    layout = Layout(codec.encode(replace(rules, metadata=NULL)))
    bounds = {
        field: layout.value_of(field, bound)
        for field in ("min_score", "max_score")
        if (bound := getattr(rules, field)) is not None
    }
    if len(bounds) == 2 and bounds["min_score"] > bounds["max_score"]:
        raise _refuse("min_score", "It is above max_score, so no score would be taken.")
    _check_time(rules)
    _check_groups(rules)
    _check_rewards(rules)
    metadata = codec.checked_metadata(rules.metadata)
    spelled: dict[str, Any] = {field: layout.score_of(value) for field, value in bounds.items()}
    spelled |= {field: time.astimezone(UTC) for field in ("starts_at", "ends_at") if (time := getattr(rules, field))}
    if rules.reset and rules.reset.from_:
        spelled["reset"] = replace(rules.reset, from_=rules.reset.from_.astimezone(UTC))
    if rules.settle_after == Rules().settle_after:
        spelled["settle_after"] = Rules().settle_after
    return codec.encode(replace(rules, metadata=msgspec.Raw(metadata) if metadata else NULL, **spelled))


def _check_time(rules: Rules) -> None:
    if rules.starts_at and rules.ends_at and rules.ends_at <= rules.starts_at:
        raise _refuse("ends_at", "It must be after starts_at.")
    if rules.window is None:
        return
    steps, rest = divmod(duration("window.length", rules.window.length), duration("window.step", rules.window.step))
    if rest or not 1 <= steps <= limits.WINDOW_STEPS:
        raise _refuse("window", f"Its length must be a whole number of steps, from 1 to {limits.WINDOW_STEPS}.")
    for field in ("reset", "leagues", "rewards"):
        if getattr(rules, field):
            raise _refuse("window", f"A window rolls on without final ranks, so it cannot go with `{field}`.")


def _check_groups(rules: Rules) -> None:
    tiers = rules.leagues.tiers if rules.leagues else ()
    for field, names in (("segments", rules.segments), ("feeds", rules.feeds), ("leagues.tiers", tiers)):
        if len(set(names)) < len(names):
            raise _refuse(field, "Name each once.")
    if any(":" in name for name in rules.segments):
        raise _refuse("segments", "A name cannot hold `:`, which reads put between it and the value.")
    if rules.leagues and rules.leagues.promote + rules.leagues.demote > rules.leagues.size:
        raise _refuse("leagues", "promote and demote together exceed the size.")
    if rules.max_entries is None:
        return
    if rules.operator != "best":
        raise _refuse("max_entries", "It needs the operator `best`, since a dropped entry's past is forgotten.")
    for field in ("segments", "leagues", "window"):
        if getattr(rules, field):
            raise _refuse("max_entries", f"It would drop entries that `{field}` needs.")


def _check_rewards(rules: Rules) -> None:
    for place, reward in enumerate(rules.rewards):
        if (reward.ranks is None) == (reward.top_percent is None):
            raise _refuse(f"rewards[{place}]", "Give either `ranks` or `top_percent`.")
        if reward.ranks and reward.ranks[0] > reward.ranks[1]:
            raise _refuse(f"rewards[{place}].ranks", "Give the better rank first.")


def check_feeds(state: State, name: bytes, rules: Rules, known: tuple[str, ...] = ()) -> None:
    """Each fed board must take whatever this one does. Those in `known` were checked before."""
    for fed_name in set(rules.feeds) - set(known):
        if codec.checked_id("feeds", fed_name) == name:
            raise _refuse("feeds", "A board cannot feed itself.")
        fed = state.board(fed_name.encode())
        if fed is None or fed.layout.kind != RULED:
            raise _refuse("feeds", f"There is no board {fed_name!r:.100}. Make it with PUT first.")
        theirs = fed.layout.rules
        if _shape(theirs) != _shape(rules):
            raise _refuse("feeds", f"{fed_name!r:.100} has another score_type, decimals or number of subscores.")


def _shape(rules: Rules) -> tuple[str, int | None, int]:
    return rules.score_type, rules.decimals, len(rules.subscores)

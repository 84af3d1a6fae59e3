"""Percentiles of samples, and of Prometheus histograms."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

PERCENTS = (50.0, 90.0, 99.0, 99.9, 100.0)


def percentiles_ms(seconds: Iterable[float]) -> dict[float, float]:
    """By nearest rank, so each figure is a latency that some request had. Empty if there were none."""
    ordered = sorted(seconds)
    if not ordered:
        return {}
    return {percent: 1000 * ordered[math.ceil(round(len(ordered) * percent / 100, 6)) - 1] for percent in PERCENTS}


@dataclass(frozen=True)
class Scrape:
    """One reading of /metrics, or the difference of two. Keys are a name and a bucket's upper bound."""

    values: dict[tuple[str, float], float]

    @classmethod
    def parse(cls, text: str) -> "Scrape":
        return cls(
            {
                (sample.name.removeprefix("leaderboard_"), float(sample.labels.get("le", "inf"))): sample.value
                for family in text_string_to_metric_families(text)
                for sample in family.samples
                if sample.labels.keys() <= {"le"}
            }
        )

    def __sub__(self, earlier: "Scrape") -> "Scrape":
        return Scrape({key: value - earlier.values.get(key, 0) for key, value in self.values.items()})

    def count(self, counter: str) -> float:
        return self.values[f"{counter}_total", math.inf]

    def bound_ms(self, histogram: str, percent: float) -> float:
        """The upper edge of the bucket that holds the percentile, so never too low. Zero with no observations."""
        name = f"{histogram}_seconds_bucket"
        wanted = self.values[name, math.inf] * percent / 100
        edges = (edge for (each, edge), seen in self.values.items() if each == name and seen >= wanted)
        return 1000 * min(edges) if wanted else 0.0

"""Serving every colour weight from one index. This file does not load faiss.

Where a profile has a vector, the prefilter's numbers are a colour part and then a meaning part, in the balance that
suits the default weight. For another weight, the same codes are read with each part scaled.
"""

import math

from regionmatch.index.match import USUAL, Rule
from regionmatch.index.profiles import Profile
from regionmatch.index.store import Snapshot

MORE_CANDIDATES = 3
"""A search under another weight than the default takes this many times the candidates, from every list."""

_STEP, _MOST_STEPS = 3.0, 3


def rules_of(profile: Profile) -> list[Rule]:
    """The rules under which the prefilter is calibrated and checked: the usual one, and then any extremes."""
    return [USUAL] if profile.colour_weight is None else [USUAL, Rule(colour_weight=0), Rule(colour_weight=1)]


def is_reweighted(profile: Profile, rule: Rule) -> bool:
    return profile.weight_of(rule) != profile.weight_of(USUAL)


def scales_for(profile: Profile, rule: Rule) -> tuple[float, float]:
    """What the colour part and the meaning part are multiplied by. Near weights share one of seven pairs."""
    weight, usual = profile.weight_of(rule), profile.weight_of(USUAL)
    if weight == usual:
        return 1.0, 1.0
    steps = round(math.log(max(weight * (1 - usual), 1e-9) / max(usual * (1 - weight), 1e-9), _STEP))
    lesser = _STEP ** (-abs(steps) / 2) if abs(steps) < _MOST_STEPS else 0.0
    return (1.0, lesser) if steps > 0 else (lesser, 1.0)


def reach_under(snapshot: Snapshot, rule: Rule, wider: int = 1) -> tuple[int, int]:
    """The candidates and the lists for a search under a rule, as `PrefilterEntry.reach` gives them."""
    entry = snapshot.manifest.prefilter
    assert entry
    if is_reweighted(snapshot.profile, rule):
        return entry.reach(snapshot.images, MORE_CANDIDATES * wider)[0], snapshot.images
    return entry.reach(snapshot.images, wider)

"""From verdicts to groups, each with a keeper against which every other member was confirmed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from regionmatch.index.copies import Verdict
from regionmatch.jobs.duplicates.distinct import Distinct
from regionmatch.jobs.duplicates.matches import Matches, Pair
from regionmatch.jobs.duplicates.members import Member

_ROUNDS = 8


class Grouping:
    """Chooses the keepers among some files, and gives each one its group."""

    def __init__(self, members: Iterable[Member], matches: Matches) -> None:
        self._matches, self._files = matches, defaultdict[bytes, list[Member]](list)
        for member in sorted(members, key=lambda member: member.claim):
            self._files[member.content].append(member)
        self._claims = {content: files[0].claim for content, files in self._files.items()}
        self._keepers = self._choose()
        if matches.ask(self._second_chances()):
            self._keepers = self._choose()

    def _second_chances(self) -> list[Pair]:
        """Each content with the keepers of its look-alikes. Two copies of one file need not pass for each other's."""
        keepers = {content: keeper for keeper in self._keepers for content in self._matches.copies[keeper]}
        pairs = (it for pair in sorted(self._matches.asked) for it in (pair, pair[::-1]))
        return [(keepers[member], other) for member, other in pairs if member in keepers]

    def _outranks(self, other: bytes, content: bytes) -> bool:
        """Whether a copy has more detail, or else as much and the better claim."""
        verdict = self._matches.copies[other].get(content)
        return verdict == Verdict.FIRST or (verdict == Verdict.EQUAL and self._claims[other] < self._claims[content])

    def _promise(self, content: bytes) -> tuple[object, ...]:
        """Least for the likeliest keeper."""
        defeats = sum(verdict == Verdict.SECOND for verdict in self._matches.copies[content].values())
        return defeats, self._claims[content]

    def _contests(self, contents: Sequence[bytes]) -> list[tuple[bytes, list[bytes]]]:
        """Each connected set of contents, after its likeliest keeper."""
        return [(min(part, key=self._promise), part) for part in self._matches.components(contents) if len(part) > 1]

    def _choose(self) -> list[bytes]:
        """Compare each set's likeliest keeper with all of the set, until none outranks it. The rest form new sets.

        The rounds are few, so a long chain of small changes does not cost its square.
        """
        contests, tried, keepers = self._contests(list(self._files)), set(), []
        for _ in range(_ROUNDS):
            self._matches.ask((candidate, other) for candidate, contents in contests for other in contents)
            going_on = []
            for candidate, contents in contests:
                tried.add(candidate)
                if better := [it for it in contents if it not in tried and self._outranks(it, candidate)]:
                    going_on.append((min(better, key=self._promise), contents))
                else:
                    keepers.append(candidate)
                    copies = self._matches.copies[candidate]
                    going_on += self._contests([it for it in contents if it != candidate and it not in copies])
            contests = going_on
        return keepers

    def groups(self, distinct: Distinct, left_out: Iterable[int]) -> list[list[Member]]:
        """The groups, the largest first. In each, the keeper is first and the others are in the order of their keys."""
        taken, groups = set(left_out), []
        for content in [*self._keepers, *sorted(self._files, key=self._promise)]:
            worse = [other for other in self._matches.copies[content] if not self._outranks(other, content)]
            for keeper in (file for file in self._files[content] if file.number not in taken):
                others = (file for other in (content, *sorted(worse)) for file in self._files[other])
                group = distinct.sift(keeper, [it for it in others if it is not keeper and it.number not in taken])
                taken.update(member.number for member in (keeper, *group))
                if group:
                    groups.append([keeper, *sorted(group, key=lambda member: member.key)])
        return sorted(groups, key=lambda group: (-len(group), group[0].key))

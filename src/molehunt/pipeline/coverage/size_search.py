"""The sizes of each kind of attack, and the binary search for the smallest that is caught."""

from dataclasses import dataclass, field
from statistics import median

from molehunt.simulation.resources.attacks import AttackKind, AttackPlan

TRIALS_PER_SIZE = 4
MIN_CAUGHT_COUNT = TRIALS_PER_SIZE // 2

# The number of active days, and the sizes in accesses a day. A takeover's size is its length in calendar days.
# Seven sizes take three steps of a binary search.
ATTACK_SIZES = {
    AttackKind.BULK_FOREIGN: (1, (20, 40, 80, 160, 320, 640, 1280)),
    AttackKind.BULK_OWN: (1, (40, 80, 160, 320, 640, 1280, 2560)),
    AttackKind.SNOOPING: (3, (3, 5, 8, 12, 20, 30, 50)),
    AttackKind.LOW_AND_SLOW: (8, (2, 3, 4, 6, 9, 13, 20)),
    AttackKind.OFF_HOURS: (1, (5, 10, 20, 40, 80, 160, 320)),
    AttackKind.TAKEOVER: (None, (1, 2, 3, 4, 6, 8, 11)),
}


@dataclass
class SizeSearch:
    """`delays` has, by size, each trial's number of attack days up to its first alert, or None for a miss.

    The search assumes that a larger attack is no harder to catch. A size ends as soon as its outcome is certain.
    """

    kind: AttackKind
    delays: dict[int, list[int | None]] = field(default_factory=dict)
    victims: dict[int, set[str]] = field(default_factory=dict)
    unbuildable_sizes: set[int] = field(default_factory=set)

    def find_next_size(self) -> int | None:
        """Return the size that needs further trials, or None if the search has ended."""
        sizes: tuple[int, ...] = ATTACK_SIZES[self.kind][1]
        while sizes:
            middle = len(sizes) // 2
            size = sizes[middle]
            if size in self.unbuildable_sizes:
                # Only a takeover's requirements depend on its size: a longer one has more accesses to move.
                sizes = sizes[middle + 1 :] if self.kind is AttackKind.TAKEOVER else ()
            elif self.count_required_trials(size):
                return size
            else:
                sizes = sizes[:middle] if self._is_caught(size) else sizes[middle + 1 :]
        return None

    def count_required_trials(self, size: int) -> int:
        """Return the least number of further trials that could decide `size`."""
        missed_count = self.delays.get(size, []).count(None)
        max_missed_count = TRIALS_PER_SIZE - MIN_CAUGHT_COUNT
        return max(0, min(MIN_CAUGHT_COUNT - len(self._list_caught_delays(size)), max_missed_count + 1 - missed_count))

    def create_plan(self, size: int) -> AttackPlan:
        day_count = ATTACK_SIZES[self.kind][0]
        return AttackPlan(self.kind, size, 1) if day_count is None else AttackPlan(self.kind, day_count, size)

    def summarize_trials(self) -> dict[str, object]:
        """Describe the smallest size that was caught, or else the largest that was missed."""
        decided_sizes = [size for size in self.delays if not self.count_required_trials(size)]
        if not decided_sizes:
            return {"attack": self.kind.value, "outcome": "not built"}
        size = min(filter(self._is_caught, decided_sizes), default=max(decided_sizes))
        caught_delays = self._list_caught_delays(size)
        day_count = ATTACK_SIZES[self.kind][0]
        return {
            "attack": self.kind.value,
            "outcome": "caught" if self._is_caught(size) else "missed",
            "accesses_per_day": None if day_count is None else size,
            "days": day_count or size,
            "trials": len(self.delays[size]),
            "caught": len(caught_delays),
            "days_to_alert": float(median(caught_delays)) if self._is_caught(size) else None,
        }

    def _list_caught_delays(self, size: int) -> list[int]:
        return [delay for delay in self.delays.get(size, []) if delay is not None]

    def _is_caught(self, size: int) -> bool:
        return len(self._list_caught_delays(size)) >= MIN_CAUGHT_COUNT

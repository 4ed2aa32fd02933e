"""Says how much room the working state gets if the caller does not."""

from typing import NamedTuple

from contextsage.analysis.state.working_state import CHARACTERS_PER_TOKEN
from contextsage.analysis.types import Policy

# The share of the replaced tokens that the working state may take, then the least and the most.
_BUDGETS = {
    Policy.BALANCED: (0.4, 800, 4_000),
    Policy.MAXIMUM_PRESERVATION: (0.5, 1_600, 8_000),
    Policy.MAXIMUM_COMPRESSION: (0.1, 400, 1_500),
}
# An earlier state keeps this share of its room, so that it fades slowly.
_CARRIED_SHARE = 0.95


class DefaultBudget(NamedTuple):
    """Holds what the budget depends on, beside the size of what is replaced."""

    policy: Policy
    carried_characters: int
    carries_values: bool
    """An earlier summary listed values without a log, as those of the first release do."""

    def count_tokens(self, replaced_tokens: int) -> int:
        """Gives the tokens that the working state may take, as a share of what it replaces."""
        share, least, most = _BUDGETS[self.policy]
        carried = self.carried_characters // CHARACTERS_PER_TOKEN
        wanted = max(replaced_tokens - carried, 0) * share + carried * _CARRIED_SHARE
        if self.carries_values:  # their heading and their labels are written anew
            wanted += carried * share
        return min(max(int(wanted), least), most)

"""The option --allow-data-loss covers one migration, so it reaches no further than the refusal that asked for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from resources.errors import UsageError


@dataclass
class Consent:
    is_given: bool

    def use_for(self, migration: str, deeds: Sequence[str]) -> None:
        """Raises if the migration has deeds that destroy data, and may not."""
        if deeds and not self.is_given:
            raise UsageError(
                f"Migration {migration} would destroy data, and is not applied: it {'; it '.join(deeds)}. "
                "If that is meant, run dwh migrate --allow-data-loss, which allows it for one migration."
            )
        self.is_given &= not deeds

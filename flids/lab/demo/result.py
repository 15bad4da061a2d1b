"""What the demo found."""

from typing import Literal

from rich import box
from rich.table import Table

from flids.lab.recording.scorecard import DONE
from flids_core.messages.alerts import BlockAction
from flids_core.schema import Frozen


class AttackResult(Frozen):
    """One of the demo's test attacks, and whether and how quickly it was blocked."""

    kind: str
    edge: str
    attacker: str
    victim: str
    judged_by: Literal["net", "table"]
    """A table needs no training, so an edge catches what it judges without federation too."""
    seen_in_local_training: bool
    caught_by_local_model: bool
    blocked: bool
    action: BlockAction | None
    """The strongest that held its packets back."""
    time_to_block_ms: float | None
    dropped_packets: int


class DemoResult(Frozen):
    """The demo's outcome, which ``flids demo --json`` prints."""

    seed: int
    seconds: float
    rounds: int
    false_blocks: int
    attacks: list[AttackResult]

    @property
    def is_success(self) -> bool:
        return not self.false_blocks and all(attack.blocked for attack in self.attacks)

    def table(self) -> Table:
        table = Table(
            *("Attack", "Edge", "Judged\nby", "Trained\non it", "Caught\nalone", "Response"),
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            collapse_padding=True,
        )
        table.add_column("Time to\nblock", justify="right")
        table.add_column("Packets\ndropped", justify="right")
        for attack in self.attacks:
            table.add_row(
                attack.kind,
                attack.edge,
                attack.judged_by,
                "yes" if attack.seen_in_local_training else "never",
                "yes" if attack.caught_by_local_model else "no",
                DONE[attack.action] if attack.action else "[red]not blocked",
                f"{attack.time_to_block_ms:,.0f} ms" if attack.blocked else "",
                f"{attack.dropped_packets:,}",
            )
        return table

    def summary(self) -> str:
        blocked = [attack for attack in self.attacks if attack.blocked]
        gained = sum(not attack.caught_by_local_model for attack in blocked)
        by_table = ", ".join(one.kind for one in self.attacks if one.judged_by == "table")
        return (
            f"Blocked {len(blocked)} of {len(self.attacks)} attacks after {self.rounds} encrypted"
            f" rounds, with {self.false_blocks} false blocks, in {self.seconds:.0f} s.\n"
            f"The edge's table of addresses judged {by_table}, and the net judged the others.\n"
            f"The edge's own model, trained alone for as many steps, missed {gained} of those."
        )

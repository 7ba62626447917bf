"""`tpgjax show`."""

from tpgjax.cli.policies import Env, Instructions, OwnHead, PolicyFile, load
from tpgjax.export.listing import listing


def command(
    policy: PolicyFile, env: Env = None, instructions: Instructions = None, head: OwnHead = None
) -> None:
    """Print a policy: a graph with its bids as formulas, or a set of features."""
    print(listing(load(policy, env, instructions, head)))

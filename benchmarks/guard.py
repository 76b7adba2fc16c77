"""Crates lost with and without the guard, in a simulated fleet of 50 hosts with 8 workers each.

Crates that fail on every machine are not counted, since nothing can save them.
"""

import argparse

from benchmarks.measure import print_row
from tests.support.fleet import HOUR, MINUTE, Scenario, Simulation

INCIDENTS = {
    "none": {},
    "5 disks full for 10 to 60 minutes": {"full_disks": 5},
    "5 disks full for 1 to 3 minutes": {"full_disks": 5, "disk_full_s": (MINUTE, 3 * MINUTE)},
    "2 disks full for good": {"full_disks": 2, "disk_full_s": (1000 * HOUR, 1000 * HOUR)},
    "the registry down for 45 minutes": {"registry_outage_s": 45 * MINUTE},
    "5 disks, the registry, 3 crates that fill any disk, 40 relay restarts": {
        "full_disks": 5,
        "registry_outage_s": 45 * MINUTE,
        "fills_the_disk": 3,
        "relay_restarts": 40,
    },
}


def hours(outcome):
    return f"{outcome.ended_s / HOUR:.1f} h" if outcome.ended_s else "never"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crates", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    columns = "incidents", "lost without", "lost with", "fewer", "most in one", "ends without, with"
    print_row(*columns)
    print_row(*["---"] * len(columns))
    for name, incidents in INCIDENTS.items():
        scenario = Scenario(asked.crates, **incidents)
        bare = Simulation(scenario, asked.seed, None).run()
        guarded = Simulation(scenario, asked.seed).run()
        before, after = bare.lost.total(), guarded.lost.total()
        print_row(
            name,
            f"{before:,}",
            f"{after:,}",
            f"{1 - after / before:.2%}" if before else "",
            str(max(guarded.lost.values(), default=0)),
            f"{hours(bare)}, {hours(guarded)}",
        )


if __name__ == "__main__":
    main()

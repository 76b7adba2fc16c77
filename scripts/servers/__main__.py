"""Start or stop a local Kafka and OpenSearch. Stopping deletes their data."""

import argparse
import sys

from scripts.servers import pair
from scripts.servers.cache import UnavailableError
from scripts.servers.process import StartError


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(prog="python -m scripts.servers", description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument(
        "--full-speed",
        action="store_true",
        help="use the JVM's optimising compiler: slower to start, faster under long load",
    )
    arguments = parser.parse_args()
    if arguments.action == "stop":
        pair.stop()
        return
    try:
        pair.start(frugal=not arguments.full_speed)
    except (UnavailableError, StartError) as error:
        sys.exit(f"The servers did not start: {error}")
    sys.stdout.write((pair.STATE / "env").read_text())
    sys.stderr.write("Both servers answer. To use them: . .servers/env\n")


if __name__ == "__main__":
    main()

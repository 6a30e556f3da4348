"""What the commands in bench/ share: the flag that finds sandgate, and how they end."""

import argparse
import os
import signal
import sys
from collections.abc import Callable

from .model import BenchError
from .system import REPOSITORY


def add_sandgate_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sandgate", metavar="PATH", help="default: build/sandgate",
                        default=str(REPOSITORY / "build" / "sandgate"))


def exit_status(parser: argparse.ArgumentParser, work: Callable[[argparse.Namespace], None]) -> int:
    """1 if anything could not be measured. A missed target is a result, and no failure."""
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The user's own settings must not reach the gateways that are measured.
    for name in [name for name in os.environ if name.startswith("SANDGATE_")]:
        del os.environ[name]
    try:
        work(arguments)
    except (BenchError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

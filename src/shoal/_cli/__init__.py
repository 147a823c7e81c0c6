"""The `shoal` command."""

import argparse
import importlib.metadata
import sys
from collections.abc import Sequence

from shoal._cli import cache
from shoal._cli.bench import command as bench_command
from shoal._cli.doctor import command as doctor_command

COMMANDS = {"bench": bench_command, "cache": cache, "doctor": doctor_command}


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="shoal", description="Batched linear algebra for JAX.")
    parser.add_argument(
        "--version", action="version", version=importlib.metadata.version("jax-shoal")
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        own = commands.add_parser(name, help=command.SUMMARY, description=command.SUMMARY)
        command.add_arguments(own)
        own.set_defaults(run=command.run)

    arguments = parser.parse_args(words)
    try:
        return int(arguments.run(arguments))
    except (ModuleNotFoundError, OSError, RuntimeError) as error:
        print(f"shoal: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130

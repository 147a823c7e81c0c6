"""The command's arguments, its text and its JSON report."""

import argparse
import dataclasses
import json
import textwrap

from shoal._cli.doctor.checks import SECTIONS, Finding, guarded

SUMMARY = "show what is installed, and check every kernel on every device"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(arguments: argparse.Namespace) -> int:
    """Returns 1 if anything is at fault."""
    report: dict[str, list[Finding]] = {}
    for section, check in SECTIONS.items():
        report[section] = list(guarded("error", check))
        if not arguments.json:
            print(section, *map(_format, report[section]), sep="\n", flush=True)
    faults = sum(each.remedy is not None for findings in report.values() for each in findings)
    if arguments.json:
        print(
            json.dumps({"ok": not faults, "sections": report}, indent=1, default=dataclasses.asdict)
        )
    else:
        print(f"\nFaults: {faults}" if faults else "\nAll is well.")
    return int(faults > 0)


def _format(finding: Finding) -> str:
    mark, remedy = ("FAULT ", f" -- {finding.remedy}") if finding.remedy else ("", "")
    text = f"  {mark}{finding.name}: {finding.value}{remedy}"
    return textwrap.fill(
        text, 100, subsequent_indent=" " * 6, break_long_words=False, break_on_hyphens=False
    )

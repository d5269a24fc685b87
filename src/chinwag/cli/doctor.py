"""The `doctor` command."""

import sys

import click

from chinwag.cli.startup import config_option, config_path, run_to_end


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for scripts.")
@click.option("--strict", is_flag=True, help="Count a warning as a failure.")
@config_option
def doctor(as_json: bool, strict: bool) -> None:
    """Check the set-up, and say how to fix what is wrong.

    Checks the settings, Redis, Slack, Discord, each MCP server and each model, which costs one small call.
    Exits with status 1 if a check fails.
    """
    import json
    import logging
    from collections import Counter
    from dataclasses import asdict

    from chinwag.cli.checks import examine
    from chinwag.cli.display import Finding, counted, show_finding, working

    async def gather() -> list[Finding]:
        found = []
        for subject, checks in examine(config_path()):
            with working(f"Checking {subject}"):
                found += (results := await checks)
            for finding in () if as_json else results:
                show_finding(finding)
        return found

    logging.disable(logging.ERROR)  # the findings say the same
    findings = run_to_end(gather())
    count = Counter(finding.status for finding in findings)
    passed = not count["failed"] and not (strict and count["warning"])
    if as_json:
        click.echo(json.dumps({"ok": passed, "checks": [asdict(finding) for finding in findings]}, indent=2))
    elif count["failed"] or count["warning"]:
        click.echo(f"\n{counted(count['failed'], 'failure')}, {counted(count['warning'], 'warning')}.")
    else:
        click.echo("\nEverything works.")
    sys.exit(0 if passed else 1)

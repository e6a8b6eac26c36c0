"""The `callshot` command. Each command imports what it needs when it runs, to keep --help quick."""

import sys

import typer

from app.cli import admin, backup, daemons, demo, evidence, following, init, offline, runs, studies
from app.cli.output import print_json, remark
from app.collector import collect_less_often
from app.core.errors import CallshotError

COMMANDS = (
    *(demo.demo, init.init, offline.check, offline.evaluate),
    *(studies.freeze, studies.amend, runs.run, runs.upload, runs.cancel, runs.resume),
    *(following.status, following.logs, following.trials, following.verdict, studies.publish),
    *(evidence.result, evidence.export, evidence.verify, evidence.audit),
    *(daemons.serve, daemons.worker, daemons.migrate, backup.backup, backup.restore),
)

cli = typer.Typer(
    help="Call your shot: freeze a plan with its decision rule, run it once, get the verdict.\n\n"
    "Begin with `callshot demo`, or `callshot init` in your own repository.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in COMMANDS:
    cli.command()(command)
cli.add_typer(admin.repo, name="repo")
cli.add_typer(admin.token, name="token")


def main() -> None:
    collect_less_often()
    try:
        cli(prog_name="callshot")
    except CallshotError as error:
        if "--json" in sys.argv:
            print_json({"code": error.code, "detail": error.detail, **error.facts})
        remark(f"error ({error.code}): {error.detail}")
        sys.exit(1)
    except OSError as error:
        remark(f"error: {error}")
        sys.exit(1)


if __name__ == "__main__":
    main()

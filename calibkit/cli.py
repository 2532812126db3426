"""The command line. Each command imports what it needs, so that --help answers at once."""

import argparse
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from calibkit import __version__
from calibkit.errors import InputError, PausedError
from calibkit.pipeline import STAGES

DONE, OTHER, BAD_INPUT, NOT_RELIABLE = 0, 1, 2, 3
Arguments = argparse.Namespace


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    args = _parser().parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A batch job's locale may be ASCII, and units such as W/m² must not end the run.
        sys.stdout.reconfigure(errors="replace")
    if "out" in args and args.out is None:
        args.out = args.study.parent / "out"
    if args.command is not _run:
        return _guarded(lambda: args.command(args))
    from calibkit.execution.launch import launched_ranks, run_on_ranks

    if args.mpi and not launched_ranks():
        return _guarded(lambda: _supervise(args, words))
    return _guarded(lambda: run_on_ranks(lambda: _guarded(lambda: _run(args))))


def _guarded(command: Callable[[], int]) -> int:
    """Turn what users can cause or mend into one message and an exit status."""
    try:
        return command()
    except InputError as error:
        message, status = f"error: {error}", BAD_INPUT
    except PausedError as pause:
        message, status = f"paused: {pause}", OTHER
    except KeyboardInterrupt:
        message, status = "interrupted; repeat the command to continue", OTHER
    except BrokenPipeError:
        return OTHER
    except OSError as error:
        message, status = f"error: {error}. Mend that and repeat the command to continue", OTHER
    print(f"calibkit: {message}", file=sys.stderr)
    return status


def _init(args: Arguments) -> int:
    from calibkit.pipeline.starter import write_starter

    study = write_starter(args.folder)
    print(f"Wrote {study}, with a model and observations beside it. Next:")
    print(f"  calibkit run {study} --out {args.folder / 'out'}")
    return DONE


def _check(args: Arguments) -> int:
    from calibkit.console import showing_progress
    from calibkit.pipeline.checking import check_study

    with showing_progress():
        lines = check_study(args.study, args.out)
    print(*lines, sep="\n")
    return DONE


def _run(args: Arguments) -> int:
    from calibkit.console import showing_progress
    from calibkit.pipeline.commands import run_study

    with showing_progress():
        result = run_study(
            args.study,
            args.out,
            workers=args.workers,
            mode="slurm" if args.slurm else "local",
            until=args.until,
            retry_failed=args.retry_failed,
        )
    if result is None:
        print(f"Stopped after the stage {args.until!r}. Repeat without --until to continue.")
        return DONE
    print(result)
    if args.until == "report":
        print(f"\nReport: {args.out / 'report.pdf'}")
    return DONE if result.reliable else NOT_RELIABLE


def _supervise(args: Arguments, words: list[str]) -> int:
    from calibkit.execution.supervisor import supervise
    from calibkit.pipeline.study import load_study

    return supervise(args.mpi, words, args.out, silence=load_study(args.study).execution.silence)


def _status(args: Arguments) -> int:
    from calibkit.pipeline.folders import describe_folder

    print(*describe_folder(args.folder), sep="\n")
    return DONE


def _export(args: Arguments) -> int:
    from calibkit.pipeline.folders import export_runs

    bundle = args.to or args.out / "bundle"
    if ids := export_runs(args.study, args.out, bundle):
        print(f"Wrote {len(ids)} runs to {bundle}. Run them as its README says, then import it.")
    else:
        print("No more runs are needed. Finish with `calibkit run`.")
    return DONE


def _import(args: Arguments) -> int:
    from calibkit.pipeline.folders import import_runs

    counts = import_runs(args.study, args.out, args.source or args.out / "bundle")
    print(*(f"{what}: {count}" for what, count in counts.items()), sep="\n")
    return DONE


def _report(args: Arguments) -> int:
    from calibkit.pipeline.folders import rewrite_report

    result = rewrite_report(args.folder, args.study)
    print(f"Report: {args.folder / 'report.pdf'}")
    return DONE if result.reliable else NOT_RELIABLE


def _compare(args: Arguments) -> int:
    from calibkit.console import showing_progress
    from calibkit.pipeline.comparison import compare_error_models
    from calibkit.report.text import comparison_text

    with showing_progress():
        results = compare_error_models(args.study, args.out, args.noise, workers=args.workers)
    print(comparison_text(results))
    print(f"\nReport: {args.out / 'comparison.pdf'}")
    return DONE


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number, 1 or more, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="calibkit",
        description="Bayesian calibration of expensive simulators.",
        epilog="Exit status: 0 done, 2 bad input, 3 finished but not reliable, 1 anything else.",
    )
    parser.add_argument("--version", action="version", version=f"calibkit {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(action: Callable[[Arguments], int], text: str, folder: bool) -> Callable[..., object]:
        command = commands.add_parser(action.__name__[1:], help=text, description=text)
        command.set_defaults(command=action)
        if folder:
            command.add_argument("folder", type=Path, metavar="DIR")
        else:
            command.add_argument("study", type=Path, help="the study file")
            command.add_argument(
                "--out", type=Path, metavar="DIR", help="results (default: out, beside the study)"
            )
        return command.add_argument

    add(_init, "write a small study that runs as it is", True)
    add(_check, "validate a study, make one run, and show how it matches the data", False)
    option = add(_run, "calibrate, or continue where the last run stopped", False)
    option("--workers", type=_count, metavar="N", help="local processes")
    option("--mpi", type=_count, metavar="N", help="start and supervise N MPI ranks")
    option("--slurm", action="store_true", help="submit runs as Slurm job arrays")
    option("--until", choices=STAGES, default="report", help="stop after this stage")
    option("--retry-failed", action="store_true", help="run again the runs that failed")
    add(_status, "show how far a calibration is, without disturbing it", True)
    option = add(_export, "write the runs that are needed next, to be made elsewhere", False)
    option("--to", type=Path, metavar="BUNDLE", help="default: DIR/bundle")
    option = add(_import, "take back the results of exported runs", False)
    option("--from", dest="source", type=Path, metavar="BUNDLE", help="default: DIR/bundle")
    option = add(_report, "write the report and exports again from stored results", True)
    option("--study", type=Path, help="the study file, to include its own figures")
    option = add(_compare, "compare error models, with the runs already made", False)
    option("--noise", nargs="+", metavar="MODEL", help="such as iid, ar1, ar1+student, iid+log")
    option("--workers", type=_count, metavar="N", help="local processes, for a raw simulator")
    return parser

"""Commands that learn from tables."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from flids.cli.experiment_options import split_lists, with_experiment_options
from flids.cli.options import Json, Net, Seed, check_output
from flids_core.errors import FlidsError

commands = typer.Typer()

SHARED_OPTIONS = {"files", "label", "ignore", "seed", "experiment", "report", "as_json"}
FEW_LABELS_OPTIONS = {"labels", "draws"}

Tables = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="CSV, ARFF or Parquet tables.")
]
Label = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column of labels: 0, benign and normal mean benign."),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A column to leave out. Repeatable.")
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write the results as a page.")
]


@commands.command()
@with_experiment_options(lists=False)
def evaluate(
    context: typer.Context,
    files: Tables,
    label: Label = None,
    ignore: Ignore = None,
    seed: Seed = 0,
    experiment: Annotated[
        Literal["federated", "few-labels"],
        typer.Option(
            help="'few-labels' draws labels from the first file, and tests on the others."
        ),
    ] = "federated",
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="LIST", help="few-labels: how many rows have a label.", show_default="2 to 2520"
        ),
    ] = None,
    draws: Annotated[int, typer.Option(min=1, help="few-labels: draws of each number.")] = 10,
    report: Report = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train edges together on a labelled table, and compare with training alone and centrally."""
    check_output(report, _inputs(files, options))
    _check_experiment(context, experiment)
    if experiment == "few-labels":
        counts = (labels or "").replace(",", " ").split()
        options = {"label": label, "ignore": ignore or (), "seed": seed, "draws": draws}
        _evaluate_few_labels(files, options | {"labels": counts}, report, as_json)
        return

    from flids.experiments.evaluation import evaluate
    from flids.reports import terminal

    with terminal.progress_bar() as progress:
        evaluation = evaluate(
            files, progress=progress, label=label, ignore=ignore or (), seed=seed, **options
        )
    if as_json:
        print(json.dumps(evaluation.to_json()))
    else:
        terminal.show_evaluation(evaluation)
    if report:
        from flids.reports.page import write_report

        write_report(evaluation, report)
        print(f"Wrote {report}.", file=sys.stderr)


@commands.command()
@with_experiment_options(lists=True)
def compare(
    files: Tables,
    label: Label = None,
    ignore: Ignore = None,
    seeds: Annotated[int, typer.Option(help="How many seeds each combination runs with.")] = 5,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="The first of the seeds.")] = 0,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The metric whose differences are shown.",
            show_default="accuracy; kinds: macro_f1",
        ),
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write the results as CSV.")
    ] = None,
    latex: Annotated[
        Path | None, typer.Option(metavar="FILE.tex", help="Also write the tables as LaTeX.")
    ] = None,
    report: Report = None,
    runs: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where finished runs are kept.", show_default="~/.cache/flids/runs"
        ),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Use no run that was kept.")] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run `evaluate` over seeds, for every combination of options given as lists: a,b,c.

    Repeat --cells to compare mixes. In a list, 'none' leaves an option out.
    """
    options = split_lists(options)
    outputs = [path for path in (csv, latex, report) if path]
    for output in outputs:
        check_output(output, _inputs(files, options))
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise FlidsError("Two of --csv, --latex and --report name one file: give each its own.")
    import flids
    from flids.reports import comparison, terminal

    options |= {"label": label, "ignore": ignore or (), "seed": seed}
    with terminal.progress_bar() as progress:
        result = flids.compare(
            files, seeds=seeds, metric=metric, runs=runs, fresh=fresh, progress=progress, **options
        )
    if as_json:
        print(json.dumps(result.to_json()))
    else:
        terminal.show(comparison.about(result), comparison.report_tables(result))
    for path, writer in ((csv, "write_csv"), (latex, "write_latex"), (report, "write_report")):
        if path:
            getattr(flids, writer)(result, path)
            print(f"Wrote {path}.", file=sys.stderr)


@commands.command()
def train(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Tables, or with --truth captures.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.flids", help="Where to save the model.")
    ],
    truth: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Who attacks whom in each capture file."),
    ] = None,
    label: Label = None,
    ignore: Ignore = None,
    net: Net = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Make a model: from tables for `predict`, or from captures for `detect` and the edges."""
    from flids.reports import terminal

    check_output(output, [*files, *filter(None, [truth])])
    if truth and (label or ignore):
        raise FlidsError("--label and --ignore are for tables: leave them out with --truth.")
    with terminal.progress_bar("Training") as progress:
        if truth:
            from flids.captures import own

            model = own.train(files, truth, net=net, seed=seed, progress=progress)
        else:
            from flids.tables import classifier

            model = classifier.train(files, label=label, ignore=ignore or (), net=net, seed=seed)
    model.save(output)
    if as_json:
        facts = {"model": str(output), "parameters": model.architecture.size}
        print(json.dumps({**model.metadata, **facts}))
    else:
        terminal.show_model(model, output)


@commands.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `flids train`.")],
    files: Tables,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .csv or .parquet file, not standard output."
        ),
    ] = None,
    label: Label = None,
    as_json: Json = False,
) -> None:
    """Score each row of a table with its probability of attack, and check it against any label."""
    from flids.reports import predictions
    from flids.tables import classifier

    check_output(output, [model, *files])
    found = classifier.assess(model, files, label=label)
    if output:
        predictions.save(found.predictions, output)
    if as_json:
        print(predictions.as_json(found))
    elif not output:
        sys.stdout.write(predictions.as_csv(found.predictions))
    print(predictions.tally(found), file=sys.stderr)


def _evaluate_few_labels(
    files: list[Path], options: dict[str, Any], report: Path | None, as_json: bool
) -> None:
    from flids.experiments.few_labels import evaluate
    from flids.reports import few_labels, terminal

    with terminal.progress_bar("Reading") as progress:
        result = evaluate(files, progress=progress, **options)
    if as_json:
        print(json.dumps(result.to_json()))
    else:
        terminal.show(few_labels.about(result), few_labels.report_tables(result))
    if report:
        few_labels.write_report(result, report)
        print(f"Wrote {report}.", file=sys.stderr)


def _inputs(files: list[Path], options: dict[str, Any]) -> list[Path]:
    """Every file that an experiment reads."""
    given = [options.get(name) or [] for name in ("test", "net", "averaging")]
    named = [name for each in given for name in ([each] if isinstance(each, str) else each)]
    return [*files, *map(Path, named)]


def _check_experiment(context: typer.Context, experiment: str) -> None:
    """An option of the other experiment would be ignored without a word."""
    for option in context.command.params:
        owner = "few-labels" if option.name in FEW_LABELS_OPTIONS else "federated"
        given = context.params[str(option.name)] != option.default
        if given and option.name not in SHARED_OPTIONS and owner != experiment:
            raise FlidsError(f"{option.opts[0]} needs --experiment {owner}.")

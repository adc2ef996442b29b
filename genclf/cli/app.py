"""The commands and their options."""

import os
import re
import sys
import warnings
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from genclf.cli.models import Inference, Model

app = typer.Typer(
    help="Fit, compare and apply generative classifiers on CSV, TSV and Parquet files.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Mark(StrEnum):
    point = "."
    comma = ","


def columns_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="COLS", help=help, rich_help_panel="Columns (a,b or repeated)")


MODELS = f"The classifier: {', '.join(Model)}."
INFERENCES = f"For generative models: {', '.join(Inference)}. auto is the full posterior."

File = Annotated[Path, typer.Argument(help="A CSV, TSV or Parquet file.")]
ModelFile = Annotated[Path, typer.Argument(help="A file written by fit, or by model.save.")]
Target = Annotated[str, typer.Option(metavar="COL", help="The column that holds the class.")]
Drop = Annotated[list[str] | None, columns_option("Leave these out.")]
Categorical = Annotated[list[str] | None, columns_option("Read as categories, as written.")]
Text = Annotated[list[str] | None, columns_option("Read as free text, by its words.")]
Numeric = Annotated[list[str] | None, columns_option("Read as numbers, even if like an index.")]
Decimal = Annotated[Mark | None, typer.Option(help="The decimal mark, if the file leaves it open.")]


@app.command()
def compare(
    file: File,
    target: Target,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML report here.")] = None,
    model: Annotated[
        list[Model] | None, typer.Option(metavar="NAME", help=f"{MODELS} Repeat it for several.")
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="Cross-validation folds.")] = 5,
    drop: Drop = None,
    categorical: Categorical = None,
    text: Text = None,
    numeric: Numeric = None,
    decimal: Decimal = None,
) -> None:
    """Cross-validate the classifiers on a file, and rank them."""
    from genclf.cli import commands

    reading = commands.Reading(drop or (), categorical or (), text or (), numeric or (), decimal)
    commands.compare(file, target, reading, model, folds, report)


@app.command()
def fit(
    file: File,
    target: Target,
    out: Annotated[Path, typer.Option(help="Where to save the model.")],
    model: Annotated[Model, typer.Option(metavar="NAME", help=MODELS)] = Model.nb,
    inference: Annotated[Inference, typer.Option(metavar="NAME", help=INFERENCES)] = Inference.auto,
    drop: Drop = None,
    categorical: Categorical = None,
    text: Text = None,
    numeric: Numeric = None,
    decimal: Decimal = None,
) -> None:
    """Fit one classifier to a file, and save it."""
    from genclf.cli import commands

    reading = commands.Reading(drop or (), categorical or (), text or (), numeric or (), decimal)
    commands.fit(file, target, reading, model, inference, out)


@app.command()
def predict(
    model: ModelFile,
    file: File,
    out: Annotated[Path | None, typer.Option(help="Write here, not to standard output.")] = None,
    decimal: Decimal = None,
) -> None:
    """Write each row's predicted class and class probabilities, as CSV."""
    from genclf.cli import commands

    commands.predict(model, file, out, decimal)


@app.command()
def show(model: ModelFile) -> None:
    """Describe a saved model."""
    from genclf.cli import commands

    commands.show(model)


@app.command()
def demo(
    report: Annotated[Path, typer.Option(help="Where to write the HTML report.")] = Path(
        "genclf-demo.html"
    ),
) -> None:
    """Compare the classifiers on the bundled penguins table."""
    from genclf.cli import commands

    commands.demo(report)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status. A failure is a line on standard error."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Names and labels must print under any locale.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings(record=True) as caught:
            status = app(list(arguments) or ["--help"], prog_name="genclf", standalone_mode=False)
    except Exception as error:
        if os.environ.get("GENCLF_TRACEBACK"):
            raise
        print("Error:", _as_line(_describe(error)), file=sys.stderr)
        return getattr(error, "exit_code", 1)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print("Warning:", _as_line(message), file=sys.stderr)
    return status or 0


def _as_line(message: str) -> str:
    """The library's advice names an argument, which here is an option."""
    line = re.sub(r"\binference='(\w+)'", r"--inference \1", " ".join(message.split()))
    return re.sub(r"\bcategorical=\[('[^']*')\]", r"--categorical \1", line)


def _describe(error: Exception) -> str:
    # Typer's usage errors have no public class in common across its versions.
    if hasattr(error, "format_message"):
        return f"{error.format_message().rstrip('.')} (see --help)."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Fitting nb, lda, qda or joint needs only a batch of rows at a time."
    if isinstance(error, ValueError | OSError):
        return str(error)
    return f"Unexpected {type(error).__name__}: {error} (GENCLF_TRACEBACK=1 shows where)."

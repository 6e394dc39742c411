"""Tables for the terminal. Every cell is a rich Text, so nothing is read as markup."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mrfseg.image.scores import Scores
from mrfseg.report import figures
from mrfseg.report.records import Record
from mrfseg.report.text import number, printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Cell = str | tuple[str, str]  # text, or text and its style


def print_summary(record: Record, console: "Console") -> None:
    """Print a result's tables, totals, quality, energy and scores, and last its flags."""
    print_columns(figures.class_columns(record), console, words=2)
    for columns in (figures.channel_columns, figures.structure_columns, figures.parcel_columns):
        print_columns(columns(record), console)
    _print_facts(figures.volume_facts(record), console)
    quality = {"Quality": (line, "")} if (line := figures.headline(record)) else {}
    _print_facts(quality | figures.solver_facts(record), console)
    for flag in record["flags"]:
        print_line(console, (f"Flag    {flag['code']}: ", "bold yellow"), flag["message"])


def print_scores(scores: Scores, console: "Console") -> None:
    """Print each class's Dice coefficient and both error rates."""
    rows = [(name, number(dice, ".4f")) for name, dice in scores.dice.items()]
    print_table(["Class", "Dice"], rows, console)
    _print_facts({"Error": figures.error_rates(scores.error_rate, scores.error_rate_all)}, console)


def print_table(
    heads: Sequence[str], rows: Iterable[Sequence[Cell]], console: "Console", words: int = 1
) -> None:
    """Print a table whose first `words` columns are text and whose others are figures."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, head in enumerate(heads):
        table.add_column(_text(head), justify="left" if index < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    console.print(table)


def print_line(console: "Console", *cells: Cell) -> None:
    """Print pieces of text as one line."""
    console.print(_text(*cells), soft_wrap=True)


def print_columns(columns: figures.Columns, console: "Console", words: int = 1) -> None:
    """Print a table and a blank line, unless it is empty."""
    if columns:
        print_table(list(columns), zip(*columns.values(), strict=True), console, words)
        console.print()


def _print_facts(facts: figures.Facts, console: "Console") -> None:
    width = max(map(len, ["Quality", *facts])) + 1
    for name, (figure, remark) in facts.items():
        print_line(console, f"{name:<{width}}", (figure, "bold"), (remark and f"  {remark}", "dim"))


def _text(*cells: Cell) -> "Text":
    from rich.text import Text

    styled = [(cell, "") if isinstance(cell, str) else cell for cell in cells]
    return Text.assemble(*((printable(text), style) for text, style in styled))

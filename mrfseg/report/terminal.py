"""Tables for the terminal. Every cell is a rich Text, so nothing is read as markup."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mrfseg.image.scores import Scores
from mrfseg.report.records import Record, class_columns, error_rates, facts
from mrfseg.report.text import number, printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Cell = str | tuple[str, str]  # text, or text and its style


def print_summary(record: Record, console: "Console") -> None:
    """Print a result's classes, energy, scores and flags."""
    columns = class_columns(record)
    print_table(list(columns), zip(*columns.values(), strict=True), console, words=2)
    for name, (figure, remark) in facts(record).items():
        _print_fact(name, figure, remark, console)
    for flag in record["flags"]:
        print_line(console, (f"Flag    {flag['code']}: ", "bold yellow"), flag["message"])


def print_scores(scores: Scores, console: "Console") -> None:
    """Print each class's Dice coefficient and both error rates."""
    rows = [(name, number(dice, ".4f")) for name, dice in scores.dice.items()]
    print_table(["Class", "Dice"], rows, console)
    _print_fact("Error", *error_rates(scores.error_rate, scores.error_rate_all), console)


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


def _print_fact(name: str, figure: str, remark: str, console: "Console") -> None:
    print_line(console, f"{name:<8}", (figure, "bold"), (f"  {remark}", "dim"))


def _text(*cells: Cell) -> "Text":
    from rich.text import Text

    styled = [(cell, "") if isinstance(cell, str) else cell for cell in cells]
    return Text.assemble(*((printable(text), style) for text, style in styled))

"""Tables on stdout, in which a model's names stay plain text."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable, Sequence

from modelbuild import printable

_INDENT = 2
#: A pipe has no width to fit, and its reader wants one row on each line.
_PIPE_WIDTH = 10_000


def print_table(
    rows: Iterable[Sequence[str]], *, title: str = "", header: Sequence[str] = (), right: Collection[int] = ()
) -> None:
    """Print rows, if there are any, without the columns that are empty. `right` are aligned to the right."""
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    cells = [[printable(cell) for cell in row] for row in rows]
    if not cells:
        return
    console = Console(width=None if sys.stdout.isatty() or "COLUMNS" in os.environ else _PIPE_WIDTH)
    used = [index for index, column in enumerate(zip(*cells, strict=True)) if any(column)]
    table = Table(box=None, show_header=bool(header), pad_edge=False)
    for index in used:
        table.add_column(
            header[index] if header else "", justify="right" if index in right else "left", overflow="fold"
        )
    for row in cells:
        table.add_row(*(Text(row[index]) for index in used))
    if (
        header
        and console.measure(table, options=console.options.update_width(_PIPE_WIDTH)).maximum > console.width
    ):
        for name, *figures in cells:  # Folded figures cannot be read, so each row becomes a list.
            pairs = [pair for pair in zip(header[1:], figures, strict=True) if pair[1]]
            print_table(pairs, title=name)
        return
    if title:
        console.print(Text("\n" + printable(title), style="bold"))
    with console.capture() as drawn:
        console.print(Padding(table, (0, 0, 0, _INDENT if title else 0), expand=False))
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))

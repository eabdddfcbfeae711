"""Prints the tables of docs/performance.md, a row at a time."""

from __future__ import annotations


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(first: str, *figures: str) -> None:
    print()
    print_row(first, *figures)
    print("|---|" + "--:|" * len(figures))

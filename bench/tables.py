"""Markdown tables, printed a row at a time."""


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(words: list[str], numbers: list[str]) -> None:
    row(*words, *numbers)
    print("|---" * len(words) + "|--:" * len(numbers) + "|")

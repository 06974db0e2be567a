"""Names, and lists that people may write as a single item."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

LONGEST_NAME = 100


def checked_name(name: str) -> str:
    if not name or name != name.strip() or not name.isprintable() or len(name) > LONGEST_NAME:
        raise ValueError(
            f"a name has 1 to {LONGEST_NAME} characters on one line, with no space at either end"
        )
    return name


def listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _distinct(names: list[str]) -> list[str]:
    if not names or not all(name.strip() for name in names):
        raise ValueError("name at least one column, and leave none blank")
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError("name each column once")
    return names


Name = Annotated[str, AfterValidator(checked_name)]
ColumnNames = Annotated[list[str], BeforeValidator(listed), AfterValidator(_distinct)]
JobNames = Annotated[list[Name], BeforeValidator(listed)]

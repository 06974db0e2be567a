"""What every field of a form is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from datastation.contracts.validation import Place
from datastation.web.forms.declared import Declared, Hints
from datastation.web.forms.posted import Posted
from datastation.web.forms.words import with_titles

UNSET: Any = object()  # the option is not in the document


@dataclass(frozen=True)
class Binding:
    """What all the fields of one form share."""

    posted: Posted
    hints: Hints
    build: Callable[[Declared, str, Any, "Binding"], "Field"]
    overrides: Sequence[Declared] = ()  # what a group that takes further keys may set

    def field(self, declared: Declared, name: str, saved: Any) -> "Field":
        return self.build(declared, name, saved, self)

    def hinted(self, declared: Declared, name: str) -> Declared:
        general = ".".join(part for part in name.split(".") if not part.isdigit())
        return replace(declared, **self.hints.get(general, {}))


def within(name: str, key: object) -> str:
    return f"{name}.{key}" if name else str(key)


class Field(ABC):
    """One option, with its saved value and what was posted for it.

    A field that comes back as it was shown gives its saved value itself, not a reading of its text.
    So opening and saving a definition never changes it.
    """

    kind: ClassVar[str]  # the macro that draws it

    def __init__(self, declared: Declared, name: str, saved: Any, binding: Binding) -> None:
        self.declared, self.name, self.saved = declared, name, saved
        self.errors: list[str] = []
        self.bind(binding)

    @abstractmethod
    def bind(self, binding: Binding) -> None: ...

    @property
    @abstractmethod
    def value(self) -> Any:
        """As in TOML, or UNSET."""

    @property
    def initial(self) -> Any:
        return self.declared.default if self.saved is UNSET else self.saved

    @property
    def parts(self) -> Sequence["Field"]:
        """The fields within it that count."""
        return ()

    def walk(self) -> Iterator["Field"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def check(self) -> None:
        """Notes the faults that a model would not see, or would word for TOML."""
        if self.declared.required and self.declared.key and not self.is_set:
            self.complain((), "this is required.")

    def complain(self, place: Place, text: str) -> None:
        """Puts a problem at the field nearest to its place."""
        sentence = with_titles(text[:1].upper() + text[1:])
        if sentence not in self.errors:
            self.errors.append(sentence)

    @property
    def error(self) -> str:
        return " ".join(self.errors)

    @property
    def has_errors(self) -> bool:
        return any(field.errors for field in self.walk())

    @property
    def is_set(self) -> bool:
        return self.value is not UNSET

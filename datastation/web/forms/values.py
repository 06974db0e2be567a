"""Fields that hold one value: text, a choice, a switch, ticked boxes."""

import json
import re
from datetime import date, time, timedelta
from functools import cache
from typing import Any, Literal, get_args, get_origin
from zoneinfo import available_timezones

from datastation.contracts.options import duration_text
from datastation.web.forms.declared import Choices
from datastation.web.forms.field import UNSET, Binding, Field
from datastation.web.forms.posted import unix_lines
from datastation.web.forms.words import label_of


def text_of(value: Any) -> str:
    if value is None or value is UNSET:
        return ""
    if isinstance(value, timedelta):
        return duration_text(value)
    if isinstance(value, time):
        return value.isoformat("seconds" if value.second else "minutes")
    return json.dumps(value) if isinstance(value, bool) else unix_lines(str(value))


class Single(Field):
    def bind(self, binding: Binding) -> None:
        posted = binding.posted.get(self.name)
        self.text = text_of(self.initial) if posted is None else posted

    @property
    def value(self) -> Any:
        if self.text == text_of(self.initial):
            return self.saved
        return UNSET if self.text == text_of(self.declared.default) else self.read()

    def read(self) -> Any:
        """The value of a text that is neither the saved one nor the default."""
        return self.text or UNSET


class Text(Single):
    kind = "text"

    def read(self) -> Any:
        types = self.declared.types
        if types == (str,):
            windows = isinstance(self.saved, str) and "\r\n" in self.saved
            return self.text.replace("\n", "\r\n") if windows else self.text
        if not (text := self.text.strip()):
            return UNSET
        if bool in types and text in ("true", "false"):
            return text == "true"
        # Only a number that reads back as it was typed: 007 and 1.50 stay text.
        for number, pattern in ((int, r"-?[0-9]{1,18}"), (float, r"-?[0-9]+\.[0-9]+")):
            if number in types and re.fullmatch(pattern, text) and str(number(text)) == text:
                return number(text)
        return self.text if str in types or Any in types else text

    @property
    def multiline(self) -> bool:
        """A one-line input would drop the line breaks of a value that came from a file."""
        return self.declared.multiline or "\n" in self.text

    @property
    def input_type(self) -> str:
        return {date: "date", time: "time"}.get(self.declared.types[0], "text")

    @property
    def short(self) -> bool:
        return all(each in (int, float, timedelta, date, time) for each in self.declared.types)


@cache
def _zones() -> Choices:
    return [
        (zone, zone.replace("_", " ")) for zone in sorted(available_timezones() - {"localtime", "Factory"})
    ]


class Choice(Single):
    kind = "choice"

    def _offered(self) -> Choices:
        declared = self.declared
        if declared.choices is not None:
            return declared.choices
        if declared.zone:
            return _zones()
        if declared.types == (bool,):
            return [(True, "Yes"), (False, "No")]
        literals = [each for each in declared.types if get_origin(each) is Literal]
        return [(value, label_of(declared.key, value)) for each in literals for value in get_args(each)]

    @property
    def choices(self) -> Choices:
        """As text. A value that is not on offer stays, rather than turning into the first that is."""
        choices = {text_of(value): label for value, label in self._offered()}
        if self.declared.optional or not self.text:
            choices = {
                "": self.declared.blank or ("Not set" if self.declared.optional else "Choose…")
            } | choices
        return list((choices | ({} if self.text in choices else {self.text: self.text})).items())

    def read(self) -> Any:
        return next((value for value, _ in self._offered() if text_of(value) == self.text), super().read())


class Switch(Single):
    kind = "switch"

    @property
    def on(self) -> bool:
        return self.text == "true"

    def read(self) -> bool:
        return self.on


class Ticks(Field):
    """A list of choices, each with a box."""

    kind = "ticks"

    def bind(self, binding: Binding) -> None:
        declared = self.declared
        values = get_args(get_args(declared.types[0])[0])
        self.choices = declared.choices or [(value, label_of(declared.key, value)) for value in values]
        posted = binding.posted.entries.get(self.name)
        self.ticked = list(self.initial or ()) if posted is None else [each for each in posted if each]

    @property
    def value(self) -> Any:
        return self.saved if set(self.ticked) == set(self.initial or ()) else self.ticked

"""Fields that hold a model's options: one model, or one of several."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from datastation.contracts.errors import DataStationError
from datastation.contracts.secrets import redact
from datastation.contracts.validation import Invalid, Place
from datastation.web.forms.declared import Declared, Member, options_of
from datastation.web.forms.field import UNSET, Binding, Field, within
from datastation.web.forms.values import Choice

_KEY_IN_MESSAGE = re.compile(r"`(\w+)`")


class Group(Field):
    """An optional one has a switch."""

    kind = "group"

    def bind(self, binding: Binding) -> None:
        self.switched = self.declared.optional and not self.declared.unfolded
        switch = binding.posted.get(self.name) if self.switched else "true"
        self.on = self.saved is not UNSET if switch is None else switch == "true"
        model = self.declared.types[0]
        further = binding.overrides if model.model_config.get("extra") == "allow" else ()
        self._fill([*further, *options_of(model).values()], self._saved_keys, binding)

    @property
    def _saved_keys(self) -> dict[str, Any]:
        return self.saved if isinstance(self.saved, dict) else {}

    def _fill(self, options: Iterable[Declared], saved: dict[str, Any], binding: Binding) -> None:
        self._kept = saved
        self.fields: dict[str, Field] = {}
        for option in options:
            name = within(self.name, option.key)
            declared = binding.hinted(option, name)
            if not declared.omitted and (option.key in saved or not declared.needless):
                self.fields[option.key] = binding.field(declared, name, saved.get(option.key, UNSET))

    @property
    def parts(self) -> Sequence[Field]:
        return list(self.fields.values()) if self.on else ()

    def only(self, *keys: str) -> list[Field]:
        """Those of these that it has, for one section of a page."""
        return [self.fields[key] for key in keys if key in self.fields]

    def without(self, *keys: str) -> list[Field]:
        return [field for key, field in self.fields.items() if key not in keys]

    @property
    def entered(self) -> dict[str, Any]:
        """Unchecked. Saved keys that have no field stay as they are."""
        values = self._kept | {key: field.value for key, field in self.fields.items()}
        return {key: value for key, value in values.items() if value is not UNSET}

    @property
    def value(self) -> Any:
        if not self.on:
            return UNSET
        entered = self.entered
        return entered if entered or self.switched or self.saved == {} else UNSET

    def check(self) -> None:
        """Each of its options speaks for itself."""

    def document(self) -> dict[str, Any]:
        """What was entered, for the model to validate. Raises `Invalid` for the form's own faults."""
        for field in self.walk():
            field.check()
        if self.has_errors:
            raise Invalid([])
        return self.entered

    def report(self, error: DataStationError, *prefixes: Place) -> None:
        """Shows the error at its fields. The first prefix that a problem's place starts with is cut off."""
        for place, text in error.problems if isinstance(error, Invalid) else [((), str(error))]:
            cut = next((len(each) for each in prefixes if tuple(place[: len(each)]) == tuple(each)), 0)
            self.complain(place[cut:], redact(text))

    def complain(self, place: Place, text: str) -> None:
        if place and place[0] in self.fields:
            self.fields[str(place[0])].complain(place[1:], text)
            return
        if place:
            text = f"{'.'.join(map(str, place))}: {text}"
        # A rule about several options names them by their keys, and is shown at the first.
        named = [self.fields[key] for key in _KEY_IN_MESSAGE.findall(text) if key in self.fields]
        Field.complain(named[0] if named else self, (), _KEY_IN_MESSAGE.sub(self._titled, text))

    def _titled(self, key: re.Match[str]) -> str:
        return f"“{self.fields[key[1]].declared.title}”" if key[1] in self.fields else key[1]


class Variant(Group):
    """A picker, and the options of the model that it picks."""

    kind = "variant"

    def bind(self, binding: Binding) -> None:
        declared, tag = self.declared, self.declared.tag
        self.members: Mapping[str, Member] = declared.members or {}
        labels = [(key, member.label) for key, member in self.members.items()]
        picker = replace(declared, key=tag, types=(str,), default=None, choices=declared.choices or labels)
        saved_kind = self._saved_keys.get(tag, UNSET)
        self.picker = Choice(picker, within(self.name, tag), saved_kind, binding)
        self.chosen = self.picker.text
        self.switched, self.on = False, self.chosen in self.members

        # On a change of kind, only the options that both kinds share keep their values.
        saved, shared = self._saved_keys, self._shared_with(saved_kind)
        if saved_kind != self.chosen:
            saved = {key: value for key, value in saved.items() if key in shared}
        shown = binding.posted.get(within(self.name, "_shown"))
        if shown not in (None, self.chosen):
            stale = tuple(
                within(self.name, key) + "." for key in self._options.keys() - self._shared_with(shown)
            )
            binding = replace(
                binding, posted=binding.posted.without(lambda name: f"{name}.".startswith(stale))
            )
        self._fill(self._options.values(), saved, binding)

    @property
    def model(self) -> type[BaseModel] | None:
        return self.members[self.chosen].model if self.on else None

    @property
    def _options(self) -> dict[str, Declared]:
        options = options_of(self.model) if self.model else {}
        return {key: option for key, option in options.items() if key != self.declared.tag}

    def _shared_with(self, kind: Any) -> set[str]:
        theirs = options_of(self.members[kind].model) if kind in self.members else {}
        return {key for key, option in self._options.items() if theirs.get(key) == option}

    @property
    def parts(self) -> Sequence[Field]:
        return [self.picker, *self.fields.values()]

    @property
    def entered(self) -> dict[str, Any]:
        return super().entered | {self.declared.tag: self.chosen}

    def check(self) -> None:
        if not self.on and (self.chosen or not self.declared.optional):
            self.picker.complain((), "choose one from the list.")

    def complain(self, place: Place, text: str) -> None:
        if place and place[0] == self.chosen and (len(place) > 1 or self.chosen not in self.fields):
            place = place[1:]  # pydantic names the member that it tried
        if place and place[0] == self.declared.tag:
            self.picker.complain((), text)
        else:
            super().complain(place, text)

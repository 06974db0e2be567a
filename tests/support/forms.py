"""Reads a page's form and posts it back as a browser would."""

import re
from html.parser import HTMLParser

from tests.support.web_fixtures import text_of


class _Controls(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.entries, self.options, self._open, self._inside = {}, {}, None, False
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        attrs = dict(pairs)
        name, value = attrs.get("name"), attrs.get("value") or ""
        if tag == "form":
            self._inside = "data-editor" in attrs
        if not self._inside:
            return
        if tag == "input" and name and (attrs["type"] not in ("checkbox", "radio") or "checked" in attrs):
            typed = value if attrs["type"] == "hidden" else re.sub("[\r\n]", "", value)
            self.entries.setdefault(name, []).append(typed)
        elif tag == "select":
            self._open = name
        elif tag == "option" and self._open:
            self.options.setdefault(self._open, []).append(value)
            if "selected" in attrs or self._open not in self.entries:
                self.entries[self._open] = [value]
        elif tag == "textarea":
            self._open, self.entries[name] = name, [""]

    def handle_data(self, data):
        if self._open and self.lasttag == "textarea":
            self.entries[self._open] = [re.sub("\r\n?|\n", "\r\n", data.removeprefix("\n"))]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None


def entries_in(html):
    return _Controls(html).entries


class FormPage:
    """`press` and `save` take the fields to change, and leave the page that comes back."""

    def __init__(self, client, url):
        self.client = client
        self._show(client.get(url))

    def _show(self, response):
        assert response.status_code == 200, text_of(response)
        controls = _Controls(response.text)
        self.entries, self.options = controls.entries, controls.options
        self.url, self.html, self.text = response.request.full_path, response.text, text_of(response)
        self.saved = bool(response.history)
        return self

    def __getitem__(self, name):
        return self.entries[name][-1]

    def error_at(self, name):
        found = re.search(f'id="field-{re.escape(name)}-error">([^<]*)', self.html)
        return found and found[1]

    def save(self, changes=None):
        return self._show(self.client.submit(self.url, self.entries | (changes or {})))

    def press(self, action, changes=None):
        return self.save({**(changes or {}), "_do": action})


def stored(web, table, name):
    """A definition as it is saved, with its secrets."""
    from sqlalchemy import select

    from datastation.store import tables
    from datastation.store.sealing import unsealed

    columns = getattr(tables, table).c
    with web.store.read() as db:
        return unsealed(web.store, db.scalar(select(columns.document).where(columns.name == name)))

"""Forms made from option models, so that an option is declared once.

    form = form_for(Model, saved_document, Posted.from_request())
    form.document()       # what was entered, in the shape that TOML gives
    form.report(error)    # puts each problem at its field

The macros in pages/editors/fields.html draw them.
"""

from datastation.web.forms.building import form_for, form_of_kinds
from datastation.web.forms.declared import Declared, Hints, Member
from datastation.web.forms.groups import Group, Variant
from datastation.web.forms.posted import Posted

__all__ = ["Declared", "Group", "Hints", "Member", "Posted", "Variant", "form_for", "form_of_kinds"]

"""The installation's time zone, where the config file leaves it open."""

from datastation.contracts.errors import DefinitionError
from datastation.contracts.options import REQUIRED, Options, ZoneName, option
from datastation.contracts.validation import validated
from datastation.operations import audit
from datastation.store.database import Store


class TimeZone(Options):
    timezone: ZoneName = option(
        REQUIRED, "Time zone", "For the times on these pages, and the schedules of jobs that name none."
    )


def set_time_zone(store: Store, document: object, by: str) -> None:
    if store.settings.timezone:
        raise DefinitionError("The config file sets the time zone. Change it there.")
    zone = validated(TimeZone, document).timezone
    with store.write() as db:
        store.set_value(db, "timezone", zone)
        audit.record(store, db, by, "updated", "settings", "time zone", detail=f"to {zone}")

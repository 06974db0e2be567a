"""Opening a connector from a connection's keys, as the engine does."""

from datastation.contracts.registry import connector_class


def connect(connection, context, **changes):
    kind = connector_class(connection["type"])
    return kind(kind.connection_options.model_validate(connection | changes), context)

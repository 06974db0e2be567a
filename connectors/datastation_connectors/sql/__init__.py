"""SQL databases: a query as a source, a table as a destination."""

from datastation_connectors.sql.connector import Sql

__all__ = ["Sql"]

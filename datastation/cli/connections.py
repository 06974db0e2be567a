"""`test`."""

from argparse import Namespace

from datastation.cli.common import open_store, printable
from datastation.operations.lookup import connection_named
from datastation.operations.previews import check_connection
from datastation.store.catalog import load_connection


def test(args: Namespace) -> int:
    with open_store() as store:
        with store.read() as db:
            row = connection_named(db, args.connection)
        print(printable(check_connection(store, row.name, load_connection(store, row))))
    return 0

"""`worker`."""

import logging
import time
from argparse import Namespace

from datastation.cli.common import open_store
from datastation.cli.logs import log_to_stderr
from datastation.cli.main import settle_in
from datastation.cli.serve import LOOK_SECONDS, let_runs_end, stop_requests
from datastation.contracts.errors import DefinitionError, Failure
from datastation.definitions.jobs import DEFAULT_QUEUE, checked_queue
from datastation.service.workers.worker import Worker

_MOST_AT_ONCE = 256


def worker(args: Namespace) -> int:
    """The first SIGTERM or Ctrl-C lets the runs under way end. A second ends them."""
    try:
        queues = sorted(set(map(checked_queue, args.queue or [DEFAULT_QUEUE])))
    except ValueError as error:
        raise DefinitionError(f"--queue: {error}.") from None
    if args.concurrency is not None and not 1 <= args.concurrency <= _MOST_AT_ONCE:
        raise DefinitionError(f"--concurrency: give a number from 1 to {_MOST_AT_ONCE}.")
    with open_store() as store, stop_requests() as stops:
        log_to_stderr(store)
        settle_in()
        logging.getLogger("celery").setLevel(logging.ERROR)  # it warns of each lost link with a traceback
        concurrency = args.concurrency or store.settings.runs_at_once
        with Worker(store, queues, concurrency) as working:
            print(f"This worker serves {', '.join(queues)}, {concurrency} at a time.", flush=True)
            while working.listens and not stops:
                time.sleep(LOOK_SECONDS)
            let_runs_end(working, stops)
        if not stops:
            raise Failure("The worker can no longer listen to the broker. Its log says why; start it again.")
    return 0

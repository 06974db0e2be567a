"""Commands that should answer at once, in a home whose job has a hash for every member."""

from harness.contenders import DELTA, JOB, Station, file_step
from harness.measuring import BenchmarkError, Contender
from harness.report import seconds

FIRST_ID = "100001"


def commands(bench):
    station = Station(bench, [file_step()], delta=DELTA)
    station.run()

    def command(arguments, shows):
        def check(printed):
            if shows not in printed:
                raise BenchmarkError(f"{shows!r} is not in {printed!r}")

        return Contender(
            f"`{' '.join(arguments)}`", station.command(*arguments), check, options=station.options
        )

    instant = [command(["--help"], "history"), command(["cron", "0 30 6 ? * MON-FRI"], "06:30")]
    stored = [
        command(["history"], "succeeded"),
        command(["hashes", JOB, "show"], str(bench.database.rows)),
        command(["hashes", JOB, "show", FIRST_ID], "accepted"),
    ]
    bench.compare(*instant, *stored)
    yield from (seconds(each, 0.3) for each in instant)
    yield from (seconds(each, 1) for each in stored)

"""What control steps do. Only a job that has one imports this."""

from typing import assert_never

from datastation.contracts.errors import Failure
from datastation.contracts.options import duration_text
from datastation.contracts.templates import render
from datastation.definitions import actions
from datastation.engine.actions import other_jobs, profile, script
from datastation.engine.outputs import LARGEST, storable, value_of
from datastation.engine.reading import SourceRead
from datastation.engine.results import Ending, fit_to_keep
from datastation.engine.run import Run


def perform(run: Run, step: actions.ControlStep, read: SourceRead | None) -> None:
    log = run.journal.log(step.name)
    match action := step.action:
        case actions.RunJob():
            other_jobs.run_job(run, step, action)
        case actions.WaitJob():
            other_jobs.wait_job(run, step, action)
        case actions.CancelJob():
            other_jobs.cancel_job(run, step, action)
        case actions.Script():
            script.run_script(run, step, action, read)
        case actions.Profile():
            assert read
            profile.profile(run, step, action, read)
        case actions.Sleep():
            log.info(f"Pausing for {duration_text(action.duration)}.")
            run.stop.sleep(action.duration.total_seconds())
        case actions.Fail():
            raise Ending(render(action.message, run.scope(step)))
        case actions.Succeed():
            run.parting_words = fit_to_keep(render(action.message, run.scope(step)))
            run.forgiven = len(run.faults)
            log.info(f"Ending the run: {run.parting_words}")
        case actions.Output():
            _set_outputs(run, step, action)
        case _:
            assert_never(action)


def _set_outputs(run: Run, step: actions.ControlStep, action: actions.Output) -> None:
    scope = run.scope(step)
    values = storable({name: value_of(given, scope) for name, given in action.values.items()})
    if values is None:
        raise Failure(f"The outputs take more than {LARGEST >> 10} KB. Name smaller values.")
    run.results[step.name].outputs = values
    run.outputs |= values

"""The loop that every job shares: its options, progress, callback and interruption."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from tqdm.auto import tqdm

from nade._solvers.choice import solver_settings
from nade._utils.options import check_count, check_jobs, is_auto
from nade._utils.progress import progress_bar
from nade._utils.warnings import warn_user
from nade.physics._states.state import Schedule, State

AnyState = TypeVar("AnyState", bound=State)

QUIET_SECONDS = 3.0
SCHEDULED = "solver", "n_steps", "batch_size"


@dataclass(frozen=True)
class Options:
    """The keyword options of the three training functions, checked"""

    solver: Any
    n_hidden: Any
    n_steps: Any
    batch_size: Any
    callback: Any
    n_jobs: int | None
    verbose: bool

    def __post_init__(self) -> None:
        solver_settings(self.solver)
        for name, least in (("n_hidden", 0), ("n_steps", 0), ("batch_size", 2)):
            if not is_auto(getattr(self, name)):
                check_count(name, getattr(self, name), least)
        if not (self.callback is None or callable(self.callback)):
            raise TypeError(f"callback must be a function of the state; got {self.callback!r}.")
        check_jobs(self.n_jobs)

    def count(self, name: str, default: int) -> int:
        value = getattr(self, name)
        return default if is_auto(value) else int(value)

    def history_from(self, init: Any, kind: type[State], n_sites: int) -> Schedule:
        """Checks ``init``. Its schedule goes on if unfinished; otherwise a new one starts."""
        if init is None:
            return Schedule()
        if not isinstance(init, kind):
            raise TypeError(f"init must be a {kind.__name__}; got {type(init).__name__}.")
        if init.n_sites != n_sites:
            raise ValueError(f"init has {init.n_sites} sites, but the problem has {n_sites}.")
        n_hidden = init._distribution.network.n_hidden
        if self.count("n_hidden", n_hidden) != n_hidden:
            raise ValueError(f"init has n_hidden={n_hidden}, which training cannot change.")
        return init._history if init.progress < 1 or self.n_steps == 0 else Schedule(init.losses)

    def continuing(self, history: Schedule) -> "Options":
        """What is left at "auto" is what the unfinished run had."""
        kept = {name: history.options[name] for name in SCHEDULED if name in history.options}
        return replace(self, **{k: v for k, v in kept.items() if is_auto(getattr(self, k))})


def train(
    name: str,
    step: Callable[[float], float],
    snapshot: Callable[[Schedule], AnyState],
    history: Schedule,
    n_steps: int,
    options: Options,
    converged: Callable[[], bool] = lambda: False,
) -> AnyState:
    """Take what is left of a schedule of ``n_steps``. ``step`` is told the share that will be done
    after it, and returns its loss. The schedule is complete as soon as it has ``converged``."""
    first, n_losses = round(history.progress * n_steps), len(history.losses)
    losses = np.concatenate([history.losses, np.empty(n_steps - first)])
    done, scheduled = first, {name: getattr(options, name) for name in SCHEDULED}

    def current() -> AnyState:
        if not n_steps:
            return snapshot(replace(history, warning=None))
        so_far = losses[: n_losses + done - first]
        return snapshot(Schedule(so_far, done / n_steps, None, scheduled, history.warm))

    with steps_bar(name, n_steps, options.verbose, first) as bar:
        try:
            while done < n_steps:
                loss = losses[n_losses + done - first] = step((done + 1) / n_steps)
                done += 1
                bar.set_postfix_str(f"loss {loss:.6g}", refresh=False)
                bar.update()
                if converged():
                    n_steps = done
                if options.callback is not None and _is_true(options.callback(current())):
                    break
        except KeyboardInterrupt:
            warn_user(f"Interrupted at step {done} of {n_steps}. Pass the state as init= to go on.")
        except Exception as error:
            if done > first:
                vars(error)["state"] = current()
                error.add_note(f"The state after {done} steps is this exception's `state`.")
            raise
    return current()


def checked(state: AnyState, check: Callable[[], str | None]) -> AnyState:
    """A finished state, which warns of what its check found and remembers it. Ctrl-C during the
    check must not cost the trained state."""
    if state.progress < 1:
        return state
    try:
        found = check()
    except KeyboardInterrupt:
        warn_user("Interrupted after training, before its convergence was checked.")
        return state
    if found:
        warn_user(found)
    return replace(state, _history=replace(state._history, warning=found))


def _is_true(answer: object) -> bool:
    """Not any true value: a callback such as ``lambda state: file.write(...)`` must not stop."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def steps_bar(name: str, total: int, verbose: bool, initial: int = 0) -> "tqdm[Any]":
    return progress_bar(name, "steps", total, verbose, initial=initial, delay=QUIET_SECONDS)

"""What to do about a source whose timer is not ours. Pure."""

import shlex

from josh_units.model.health import Health
from josh_units.model.run import Run


def steps_for_timer(row: Health, ended: Run | None) -> list[str]:
    """List the next steps in its state. `ended` is the run that keeps it failed."""
    name, timer = row.source, shlex.quote(str(row.timer))
    ask_systemd = f"`systemctl status {timer}` names the service that it starts"
    run_now = f"{ask_systemd}; `systemctl start` on that runs it now."
    follow = f"`josh-units logs {name} -f` follows it."
    match row.state:
        case "paused" | "paused-too-long":
            return [f"Its timer still fires. `josh-units resume {name}` ends the pause."]
        case "misconfigured":
            return []  # `fix_for_timer` is the step
        case "failed" if ended and ended.unusual:
            return [f"If the change is meant, `josh-units accept {name}` takes it as the usual."]
        case "failed":
            of_run = f" --run {ended.id}" if ended else ""
            return [f"Read `josh-units logs {name}{of_run}`, and mend the cause.", run_now]
        case "late" if row.overdue_for == "overrun":
            return [f"{follow} If it is meant to take this long, raise max_overrun."]
        case "running" | "late" if row.last_status == "running":
            return [follow]
        case _ if row.held_back_since:
            return [f"A condition of its service is not met. `josh-units history {name}` names it."]
        case "late":
            return ["It is late until it next runs.", run_now]
        case "new":
            return [f"It runs when {timer} fires, and the next health pass records that."]
    return []


def fix_for_timer(name: str, timer: str) -> str:
    """Say how to mend a watched timer that will not fire."""
    unit = shlex.quote(timer)
    return (
        f"See `systemctl status {unit}`; `systemctl enable --now {unit}` arms a timer. "
        f"To stop watching it, run `josh-units remove {name}`."
    )

"""A source's settings in the configuration's own terms, and what differs between two. Pure."""

import json
from collections.abc import Iterator

from josh_units.config import keys, kinds
from josh_units.model.source import Source
from josh_units.schedule.ticks import Schedule
from josh_units.schedule.words import in_words
from josh_units.text.times import duration_text
from josh_units.text.wording import listed, printable

_DURATIONS = (kinds.DURATION, kinds.LIMIT, kinds.CHILDREN_WAIT)
_MAX_TIMES_LISTED = 4
_LONGEST_VALUE = 60


def settings_of(source: Source) -> dict[str, object]:
    """Return each key with the value in force, as it would be written.

    None stands for an unset one.
    """
    schedule = source.schedule
    interval = schedule.interval if schedule else 0
    texts = () if interval else source.schedule_texts
    special: dict[str, object] = {
        "schedule": texts if len(texts) > 1 else next(iter(texts), None),
        "every": duration_text(interval) if interval else None,
        "timezone": source.stated_zone or source.timezone,
        "command": source.command or None,
        "only_if": source.only_if or None,
        "class": source.class_path or source.registry,
        "retry": [duration_text(pause) for pause in source.retry],
        "blackout": source.blackout.texts if source.blackout else (),
        "ready_by": [part.text for part in source.ready_by.members] if source.ready_by else (),
        "environment": dict(source.environment),
        "service": [f"{name}={value}" for name, value in source.service],
    }
    found = {}
    for name, key in keys.SOURCE.items():
        if name in special:
            found[name] = special[name]
        elif name in Source._fields:
            value = getattr(source, name)
            is_duration = any(key.kind is kind for kind in _DURATIONS)
            found[name] = _duration(value) if is_duration else value
    return found


def starts_in_words(source: Source) -> str:
    """Describe when its schedule or a file starts the source. Return "" if neither ever does."""
    ways = [in_words(source.timer_schedule)] if source.timer_schedule else []
    ways += [f"When {source.timer} fires"] if source.timer else []
    ways += ["When a watched file arrives"] if source.starts_for_files else []
    return ". ".join([*ways, *(["At each boot"] if source.starts_at_boot else [])])


def as_text(value: object) -> str:
    """Return a setting's value as printable JSON, or "none" if it is unset."""
    return (
        "none" if value in (None, (), [], {}) else printable(json.dumps(value, ensure_ascii=False))
    )


def changes(old: Source, new: Source) -> Iterator[str]:
    """Yield a description of each setting that differs."""
    before, after = settings_of(old), settings_of(new)
    changed = [key for key in after if before[key] != after[key]]
    if bool(old.timer) != bool(new.timer):
        yield f"it now watches {new.timer}" if new.timer else f"it no longer watches {old.timer}"
        changed = [key for key in changed if key in keys.OF_A_WATCHED_TIMER and key != "timer"]
    if old.schedule != new.schedule:
        yield _schedule_change(old.schedule, new.schedule)
        changed = [key for key in changed if key not in ("schedule", "every", "timezone")]
    if old.at_boot != new.at_boot:
        yield "it now runs at each boot" if new.at_boot else "it no longer runs at a boot"
        changed = [key for key in changed if key != "schedule"]
    if old.pool_slots != new.pool_slots:
        yield f"its pool's slots, {old.pool_slots}, become {new.pool_slots}"
    for key in changed:
        was, becomes = as_text(before[key]), as_text(after[key])
        if key in ("environment", "stdin") or max(len(was), len(becomes)) > _LONGEST_VALUE:
            yield f"{key} changes"
        else:
            yield f"{key} {was} becomes {becomes}"


def _duration(value: object) -> object:
    return duration_text(value) if isinstance(value, int) else value


def _schedule_change(old: Schedule | None, new: Schedule | None) -> str:
    if old and new and old.has_same_ticks(new):
        return f'its schedule is now written "{new.text}", with the same ticks'
    if old and new and (old.days, old.zone) == (new.days, new.zone):
        times = [
            [f"{h:02}:{m:02}" for h in schedule.hours for m in schedule.minutes]
            for schedule in (old, new)
        ]
        if all(0 < len(some) <= _MAX_TIMES_LISTED for some in times):
            return f"{listed(times[0])} becomes {listed(times[1])}"
    was, becomes = (
        f'"{in_words(schedule)}"' if schedule else "no schedule" for schedule in (old, new)
    )
    return f"{was} becomes {becomes}"

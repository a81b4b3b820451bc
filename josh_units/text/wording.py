"""Small pieces of English that messages share."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

_COMPARED_WITH_ALL = 10
_MAX_SUGGESTED = 3
_SHORTEST_WORD = 3  # of fewer letters, too little is left to go by

# The formatting that ordinary writing needs: the soft hyphen, the joiners, the marks of direction
# (which override nothing), and the tags that spell a region's flag.
_ORDINARY_FORMATTING = frozenset(
    ["\xad", "\u200c", "\u200d", "\u2060", "\u200e", "\u200f", "\u061c"]
    + [chr(code) for code in range(0xE0020, 0xE0080)]
)


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return a hint that names what `close_words` finds, or `otherwise` if that is no help."""
    close = close_words(word, known)
    if not 0 < len(close) <= _MAX_SUGGESTED:
        return otherwise
    return f"Did you mean {listed([quoted(name, 100) for name in close], 'or')}?"


def close_words(word: str, known: Iterable[str]) -> list[str]:
    """Return the known words that this one is a slip of, or the beginning of.

    Case and separators do not count. A looser likeness would find other words, and opposites such
    as `min_records` for `max_records`.
    """
    typed, forms = _letters(word), {name: _letters(name) for name in known}
    if same := [name for name, form in forms.items() if form == typed]:
        return sorted(same)
    may_begin = len(typed) >= _SHORTEST_WORD
    return sorted(
        name
        for name, form in forms.items()
        if _is_one_slip(typed, form) or (may_begin and form.startswith(typed))
    )


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word[:100].lower()))


def _is_one_slip(typed: str, meant: str) -> bool:
    """Whether one letter is added, dropped or wrong, or two neighbours are swapped."""
    if not typed or abs(len(typed) - len(meant)) > 1:
        return False
    if [*filter(str.isdigit, typed)] != [*filter(str.isdigit, meant)]:
        return False  # another number names another thing
    may_differ = len(typed) >= _SHORTEST_WORD
    while typed and typed[:1] == meant[:1]:
        typed, meant = typed[1:], meant[1:]
    if len(typed) != len(meant):
        return typed[1:] == meant or typed == meant[1:]
    return typed[1::-1] + typed[2:] == meant or (may_differ and typed[1:] == meant[1:])


class NameSuggester:
    """`did_you_mean` for many words among many names, in time that grows with their sum.

    The first few words are set against every name, and the rest against those one slip away.
    """

    def __init__(self, known: Iterable[str]) -> None:
        self._known, self._asked = list(known), 0

    def did_you_mean(self, word: str, otherwise: str = "", *, but: str = "") -> str:
        """Return a hint that names the close names other than `but`, or `otherwise`."""
        self._asked += 1
        near = self._known
        if self._asked > _COMPARED_WITH_ALL:
            near = [name for form in _deletions(word) for name in self._by_deletion.get(form, ())]
        return did_you_mean(word, (name for name in near if name != but), otherwise)

    @cached_property
    def _by_deletion(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._known:
            for form in _deletions(name):
                names.setdefault(form, []).append(name)
        return names


def _deletions(word: str) -> set[str]:
    """Return the word, whole and without each letter.

    Two words that are one slip apart share a form.
    """
    word = _letters(word)
    return {word[:index] + word[index + 1 :] for index in range(len(word) + 1)}


def listed(items: Sequence[object], last: str = "and") -> str:
    """Join one or more items as "a, b and c"."""
    *most, final = map(str, items)
    return f"{', '.join(most)} {last} {final}" if most else final


def some_of(names: Sequence[str], most: int = 8) -> str:
    """Join the first few names, and count the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def ordinal(number: int) -> str:
    """Format a number as "1st", "2nd" and so on."""
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
    return f"{number:,}{suffix or 'th'}"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 run" or "2 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(count: float) -> str:
    """Spell a number of bytes roughly, such as "20 bytes", "1.5 kB" or "30 MB"."""
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size * 0.9995:
            return f"{round(count / size, 1 if count < 10 * size else 0):g} {unit}"
    return counted(round(count), "byte")


def capped(count: int, most: int) -> str:
    """Return a count that stops at `most`, and so may stand for more: "1,000+"."""
    return f"{count:,}" if count < most else f"{most:,}+"


def quoted(text: str, most: int = 60) -> str:
    """Return a user's text, made short and safe for a one-line message."""
    return f'"{printable(text[:most])}{"..." if len(text) > most else ""}"'


def printable(text: str) -> str:
    """Escape controls and bidi overrides, so that stored text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if _is_ordinary(char) else repr(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    """Escape a job's output as `printable` does, but keep its tabs and line ends."""
    return "".join(char if char in "\t\n\r" else printable(char) for char in text)


def _is_ordinary(char: str) -> bool:
    if char.isprintable() or char in _ORDINARY_FORMATTING:
        return True
    # Spaces, and what is unassigned to this Python, as every newer emoji is.
    return unicodedata.category(char) in ("Zs", "Cn")

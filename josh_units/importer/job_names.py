"""The name of an imported job's source. Pure.

A line must get the same name in every version, or a second import would double its job. So its
words are found by a frozen pattern and not by `shell.grammar`, which reads a substitution as part
of a word, and would rename a line such as `test $(date +%u) = 1 && job`.
"""

import re
import unicodedata
from hashlib import sha256

from josh_units.importer.commands import MAX_READ
from josh_units.model.paths import is_reserved

_PIECE = re.compile(
    r"""
      \#.* | (?: [0-9]?[<>]{1,2}&? | &>>? ) \s* [^\s;&|()]*    # a comment or a redirection
    | (?P<operator> && | \|\| | \|& | [;&|()`] )
    | (?P<word> (?: '[^']*+' | "(?:[^"\\]|\\.)*" | \\. | [^\s;&|()<>`] )+ )
    """,
    re.VERBOSE,
)
_MAX_STEM_LENGTH = 48

# Commands that only prepare for the real one.
_PRELUDES = re.compile(
    r"\[\[?|test|cd|command|which|type|sleep|source|\.|export|set|umask|exit|true|:|fi|done|for|\}"
)
# Words that stand before the real program, such as wrappers with their options, and interpreters.
_WRAPPERS = re.compile(
    r"if|then|else|do|!|\{|exec|env|nice|ionice|nohup|time|timeout|chronic|cronic|flock|sudo|run"
    r"|run-parts|bundle|(ba|da|z)?sh|(python|php|perl|ruby|node)[0-9.]*|[0-9.]+[smhd]?|.*\.lo?ck"
)
_EXTENSION = re.compile(r"\.(sh|bash|py|php|pl|rb|js)$")


def name_for(package: str, user: str, schedule: str, command: str) -> str:
    """Return a job's source name. `package` is its file's name, if that is in cron.d."""
    prefix, program = _slug(package), _slug(_program(command)) or "job"
    stem = program if program.startswith(prefix) else f"{prefix}-{program}"
    if is_reserved(stem):
        stem = f"cron-{stem}"
    line = "\n".join((package, user, schedule, command)).encode(errors="backslashreplace")
    return f"{stem[:_MAX_STEM_LENGTH].rstrip('-')}-{sha256(line).hexdigest()[:6]}"


def _program(command: str) -> str:
    for words in _calls(command):
        for index, word in enumerate(words):
            name = word.rstrip("/").rpartition("/")[2]
            if _PRELUDES.fullmatch(name) or words[index : index + 2] == ["perl", "-e"]:
                break
            is_lock = "/lock" in word and any(
                earlier.endswith("flock") for earlier in words[:index]
            )
            if not (word.startswith("-") or "=" in word or is_lock or _WRAPPERS.fullmatch(name)):
                # What follows -c is a command of its own.
                is_script = index > 0 and words[index - 1] in ("-c", "-lc") and " " in word
                return _program(word) if is_script else _EXTENSION.sub("", name)
    return ""


def _slug(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", letters.lower()))


def _calls(command: str) -> list[list[str]]:
    calls: list[list[str]] = [[]]
    for piece in _PIECE.finditer(command[:MAX_READ]):
        if piece["operator"]:
            calls.append([])
        elif piece["word"]:
            calls[-1].append(re.sub(r"""["'\\]""", "", piece[0]))
    return calls

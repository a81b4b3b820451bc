"""Text and parameters in the words of each shell."""

import re
import shlex

from verbs import Parameter

_ZSH_ACTIONS = {
    "files": "_files",
    "folders": "_files -/",
    "zones": "_time_zone",
    "users": "_users",
    "sources": "_josh_units_sources",
    "nothing": " ",
}
_FISH_ARGUMENTS = {
    "files": "--force-files",
    "folders": "-a '(__fish_complete_directories (commandline -ct))'",
    "zones": "-a '(__josh_units_zones)'",
    "users": "-a '(__fish_complete_users)'",
    "sources": "-a '(__josh_units_sources)'",
    "nothing": "",
}


def brief(text: str) -> str:
    return text.replace("`", "").split(". ")[0].rstrip(".")


def bash_offer(parameter: Parameter) -> str:
    return (
        shlex.quote(" ".join(["words", *parameter.choices]))
        if parameter.choices
        else parameter.offers
    )


def zsh_specs(parameter: Parameter) -> list[str]:
    """For `_arguments`."""
    choices = parameter.choices
    action = f"({' '.join(choices)})" if choices else _ZSH_ACTIONS[parameter.offers]
    name = re.sub(r"[^A-Za-z]+", " ", parameter.value).strip().lower()
    value = f":{name}:{action}" if parameter.value else ""
    star = "*" if parameter.repeats else ""
    if not parameter.flags:
        return [shlex.quote(star + value)]
    meaning = re.sub(r"[][\\:]", r"\\\g<0>", brief(parameter.help))
    return [
        shlex.quote(f"{star}{flag}{'=' if value and flag[1] == '-' else ''}[{meaning}]{value}")
        for flag in parameter.flags
    ]


def fish_word(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def fish_spec(parameter: Parameter) -> str:
    """For `complete`."""
    words = [f"-l {flag[2:]}" if flag[1] == "-" else f"-s {flag[1:]}" for flag in parameter.flags]
    if parameter.flags and parameter.value:
        words.append("-r" if parameter.offers == "files" else "-x")
    choices = " ".join(parameter.choices)
    words.append(f"-a {fish_word(choices)}" if choices else _FISH_ARGUMENTS[parameter.offers])
    if parameter.help:
        words.append(f"-d {fish_word(brief(parameter.help))}")
    return " ".join(filter(None, words))


FILTERS = {
    "brief": brief,
    "quote": shlex.quote,
    "bash_offer": bash_offer,
    "zsh_specs": zsh_specs,
    "fish_word": fish_word,
    "fish_spec": fish_spec,
}

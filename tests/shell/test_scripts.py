"""A failure inside a script is not lost, and a sound script gives what /bin/sh gives."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from josh_units.shell.checks import Checks, with_checks
from josh_units.shell.failures import FailureLog, explain
from josh_units.shell.grammar import parse
from josh_units.shell.scripts import ShellOptions, hide_script, launch

CRON = ShellOptions(keeps_crons_flow=True)
FALSE_IN_A_PIPE = "false, in a pipe, exited with status 1 at line 1"
ENDLESS_PYTHON = f"{sys.executable} -IS -c 'while True: print(1)' 2>/dev/null"


@pytest.fixture
def run(tmp_path):
    def run(command, style=None, *arguments):
        script, notes = tmp_path / "script", tmp_path / "notes"
        notes.unlink(missing_ok=True)
        argv, text = launch(command, style or ShellOptions(), str(script), str(notes))
        script.write_text(text or "")
        argv, variables = hide_script(argv) if style or isinstance(command, str) else (argv, {})
        done = subprocess.run(
            [*argv, *arguments],
            cwd=tmp_path,
            env=os.environ | variables,
            input="",
            capture_output=True,
            text=True,
            timeout=60,
        )
        log = FailureLog()
        log.take(notes.read_bytes() if notes.exists() else b"")
        noted, code = log.failures(), done.returncode
        found = [one for one in noted if (one.code == code if code else one.fails_run)]
        if not found:
            return code, done.stdout, ""
        _, problem, hint = explain(found[0], noted, command if isinstance(command, str) else "")
        return code, done.stdout, f"{problem}; {hint}" if hint else problem

    return run


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("(exit 3) | gzip > x.gz", 3),
        ("sh -c 'exit 3' | gzip | cat > x.gz; echo on", 3),
        ("false\necho on", 1),
        ("cd /gone && echo load; echo on", 1),
        ("true && sh -c 'exit 4' &&\n  echo load\necho on", 4),
        ("[ -d / ] && cd /gone && echo load; echo on", 1),
        ("false | cat && echo load; echo on", 1),
        ("for f in 1 2; do sh -c 'exit $0' $((2 - f)) && :; done; echo on", 1),
        ("x=$(false; echo a); echo on", 1),
        ("x=`false | cat`; echo on", 1),
        ("{ false; echo a; } | cat", 1),
        ("f() { false; echo a; }; f; echo on", 1),
        ("nosuch | head -1; echo on", 127),
        ("sh -c 'echo a; exit 1' | head -1 >/dev/null; echo on", 1),
        ("sh -c 'kill -PIPE $$' | cat; echo on", 141),
        ("grep a /gone | cat; echo on", 2),
        ("sh -c 'exit 5' & true & wait; echo on", 5),
        ("sh -c 'exit 5' & wait $!; echo on", 5),
        ("trap ': bye' EXIT; false | cat", 1),
        ("cat <<E | sh | cat\nexit 6\nE\necho on", 6),
        ("mountpoint -q /etc/passwd && echo load", 32),
        ("f() { [ -d /gone ] && echo load; }; f", 1),
        ("([ -d /gone ] && echo load) | cat", 1),
        ("f() { false; echo a; }; f && echo on", 1),
        ("(false; true) && echo on", 1),
        ("job=/bin/false; $job && echo load; echo on", 1),
        ("false\nOUT=$PIPELINE/x; echo on", 1),
        ("false\n[ -d / ] || exit $?; echo on", 1),
        ("grep -q nothing /etc/passwd; echo on", 1),
        ("n=$(grep -c a /gone); echo on", 2),
        ("sh -c 'exit 5' /srv/jobs/a & wait; echo on", 5),
        ("f() { sh -c 'exit 5' & wait; }; f; echo on", 5),
        ("sh -c 'exit 5' & a=$!; true & wait $a $!; echo on", 5),
        ("sh -c 'exit 5' & a=$!; true & wait; echo on", 5),
        ("sh -c 'exit 5' & wait; echo on # never disown it", 5),
        ("sh -c 'exit 5' & a=$!; sleep 60 >&- 2>&- & disown; kill $!; wait; echo on", 5),
        ("for n in 5 0; do sh -c 'exit $0' $n & done; a=$!; wait; echo on", 5),
        ("sh -c 'kill -KILL $$' & wait; echo on", 137),
        ('D=/bin; JOB="$D/false"; $JOB && echo load; echo on', 1),
        ('read -r JOB <<< /bin/false; "$JOB" && echo load; echo on', 1),
        ("coproc true; cd /gone && echo load; echo on", 1),
        ("coproc JOB { exit 5; }; wait; echo on", 5),
        ("sh -c 'exit 5' & p=$!; trap 'wait $p' EXIT", 5),
        ("f() { (exit 5) && echo load; }; trap f EXIT", 5),
        ("false\nlocal=1 # and not $?\necho on", 1),
        ("f() { cd /gone && echo load; :; }; f; echo on # no export -f", 1),
        ("echo false > f; . ./f && echo load; echo on", 1),
        ("sh -c 'echo a; exit 1' | dd count=1 of=/dev/null; echo on", 1),
        ("sh -c 'echo a; echo b; exit 1' | head -1 >/dev/null; echo on", 1),
        ("false | true; echo on", 1),
    ],
)
def test_a_string_stops_at_its_first_failure(run, script, code):
    assert run(script)[:2] == (code, "")


SOUND = [
    "yes | head -1; echo on",
    "yes | head -1 && echo on",
    "yes | head -1 || echo handled",
    "if yes | grep -q y; then echo found; fi",
    "sh -c 'echo a; exit 3' | grep -q a && echo found",
    "yes | sed 2q | cat; echo on",
    "x=$(yes | head -2 | wc -l); echo $x",
    "while :; do echo y; done | head -1; echo on",
    f"{ENDLESS_PYTHON} | cat | head -1; echo on",
    "grep nothing /etc/passwd | wc -l",
    "[ -f /gone ] && echo never; echo on",
    "cd / && test -f gone && echo never; echo on",
    "command -v nosuch >/dev/null && echo never; echo on",
    "echo a | grep -q b && echo never; echo on",
    "{ [ -f /gone ] || [ -d /gone ]; } && echo never; echo on",
    "quiet=false; $quiet && echo never; echo on",
    "false || echo handled",
    "false && echo never || echo handled",
    "false | cat || true; echo on",
    "! false; echo on",
    "if false && true; then :; else echo no; fi",
    "f() { cd /gone 2>/dev/null && echo never; }; f || echo handled",
    "set +e; false; cd /gone 2>/dev/null && echo never; echo on",
    "sh -c 'exit 3'; status=$?; echo $status",
    "false; if [ $? -ne 0 ]; then echo handled; fi",
    "false || echo $? | cat",
    r"printf 'a\tb'; echo -n c; echo",
    "echo '|' \"&& $((1|2))\" a\\|b ${x:-a|b} # a | b",
    "case a in (b|a) echo x | cat;; esac",
    "cat <<-'E' | cat && echo on\n\tit's a | b && c\n\tE",
    "echo a |\n  # why\n  tr a b \\\n  | cat",
    "sleep 60 & kill $!; echo on",
    "x=$(sleep 0 >/dev/null & echo a); echo $x",
    "set -u; IFS=:; echo a | cat; echo $0 $#",
    "for n in 1 0; do sh -c 'exit $0' $n && { echo got; break; }; done; echo on",
    "x=$(grep nothing /etc/passwd) && echo never; echo on",
    "false && ok=1; echo on $ok",
    "late() { [ 1 -gt 5 ]; }; late && echo never; echo on",
    'log() { [ -n "$V" ] && echo "$@"; }; log a; echo on',
    "seq 2 | while read n; do [ $n = 1 ] && echo $n; done | cat",
    "x=$([ -f gone ] && echo a); echo on",
    "n=$(grep -c nothing /etc/passwd); i=$(expr 1 - 1); p=$(which nosuch); echo $n $i $p",
    "echo a | grep -v a; grep nothing /etc/passwd > found; echo on",
    "ls *.csv 2>/dev/null | wc -l",
    "for x in $(grep nothing /etc/passwd); do :; done; export A=$(yes | head -1); echo $A",
    f"{ENDLESS_PYTHON} | sed 1q",
    "sleep 60 & kill $!; wait $!; echo on",
    "false & wait $! || echo handled; wait; echo on",
    "mkfifo go; x=$(cat go >/dev/null & echo a); echo > go; echo $x",
    f"{ENDLESS_PYTHON} | dd count=2 bs=1; echo on",
    "yes | { read a; echo $a; }; echo on",
    "mkfifo go; echo a | { exec 3<&0; { cat go; cat <&3; } & }; : > go",
    "quiet=false; seq 2 | while read n; do $quiet && echo $n; done | cat; ${V:-false} && x; :",
    "loud=true; $loud && echo a && $loud && echo b",
    "echo 'grep nothing /etc/passwd; A=1' > f; . ./f && echo $A",
    'echo "$(grep nothing /etc/passwd) $(which nosuch) $(ls *.csv 2>/dev/null) $(false || :)"',
    'up() { [ "$(false)" = a ]; }; if up; then :; fi; up || echo "$(false)" || :',
    "false || echo $(echo $?)",
    "true | echo a \\",
    "cat <<E\n$(echo a | cat) \" ' \\$(false) `echo b`\nE\ncat <<'E'\n$(false\nE",
    r"""x=a; echo "`echo \"b | c\" \$x | cat`" `echo \`echo d | cat\` | tr d '\\\\'`""",
    "env | grep -c JOSH_SCRIPT; echo on",
]


@pytest.mark.parametrize("script", SOUND)
@pytest.mark.parametrize("style", [ShellOptions(), CRON], ids=["string", "cron"])
def test_a_sound_script_gives_what_sh_gives(run, script, style):
    assert run(script, style) == run(("/bin/sh", "-c", script, "sh"))


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("echo A=1 > f; source ./f; [[ $A == 1 && a =~ (a|b) ]] && echo yes", "yes\n"),
        ("ls /gone &> log || wc -l < log", "1\n"),
        ("a=(x '|' y); for ((i=0; i<1; i++)); do echo ${a[1]} |& cat; done", "|\n"),
        ('false | true; codes="${PIPESTATUS[*]}"; echo $codes', "1 0\n"),
        ("if false | cat; then echo yes; else echo no; fi", "no\n"),
        ("false | cat || echo handled", "handled\n"),
        ("f() { yes | head -1 && echo on; }; export -f f; bash -c f", "y\non\n"),
        (r"""json='"a\nb\\"'; echo "$json" > f; cat f""", '"a\\nb\\\\"\n'),
        ("alias echo=false\necho a", "a\n"),
        ("coproc cat; echo a >&${COPROC[1]}; read -r x <&${COPROC[0]}; echo $x; kill $!", "a\n"),
        ("sleep 60 & echo $(jobs -r | wc -l); kill $(jobs -p); wait; echo on", "1\non\n"),
        ("yes | cat >/dev/null & kill $!; wait; echo on", "on\n"),
        ("shopt -s lastpipe; echo a | read -r x; echo $x > f; echo $(<f)", "a\n"),
        ("trap : USR1; echo $(trap -p USR1)", "trap -- ':' SIGUSR1\n"),
        ("i=0; ((i++)); echo $i", "1\n"),
        ("function f { cat <(yes | head -1); }; time f 2>/dev/null", "y\n"),
    ],
)
def test_a_string_has_what_bash_has(run, script, output):
    assert run(script) == (0, output, "")


@pytest.mark.parametrize(
    "script",
    [
        "for x in $(JOB); do :; done",
        "export A=$(JOB)",
        "cat < <(JOB)",
        ': "$(JOB)"',
        ": `JOB`",
        ': "$(cd /; JOB; echo a)" | cat',
        ': "$(JOB || exit)"',
        ": > >(JOB); wait $! || :",
        "a=$(JOB) b=$(true)",
        "a=$(JOB) true",
        ": ${a:-$(JOB)}",
        "f() { local a=$(JOB); }; f",
        "case $(JOB) in *) ;; esac",
        ": <<E\n$(JOB)\nE",
        "trap : ERR; : $(JOB)",
    ],
)
def test_a_failure_in_a_substitution_fails_the_run_at_its_end(run, script):
    script = script.replace("JOB", "sh -c 'exit 3'") + "\necho on"
    code, output, error = run(script)
    assert (code, output) == (0, "on\n")
    assert ", in a substitution, exited with status 3 at line " in error
    assert run(f"set +e; {script}") == run(script, ShellOptions(ok_codes=(3,))) == (0, "on\n", "")


def test_output_to_a_file_is_not_taken_for_a_reader_that_has_left(run):
    assert "false, in a substitution" in run("exec > log; : > >(false); wait $! || :")[2]


def test_a_script_sees_none_of_the_checks_in_its_trace_or_its_trap(run):
    assert "_josh" not in run("exec 2>&1; set -x; echo a | cat && echo b")[1]
    assert run("trap 'echo told >> log' ERR; trap 'cat log' EXIT; false | cat")[1] == "told\n"


@pytest.mark.parametrize("script", ["Xvfb :9 & job", "nohup autossh -M 0 -N db & job"])
def test_an_agent_gets_no_subshell_that_the_runner_would_wait_for(script):
    assert "(" not in with_checks(script, Checks(True, True, True, True, ()))


@pytest.mark.parametrize(
    ("script", "problem", "remedy"),
    [
        ("test -f gone", "test exited with status 1 at line 2", "`test ... || true`"),
        ("A='b c' /bin/ls /gone && :", "ls exited with status 2 at line 2", "`ls ... || true`"),
        ("f() {\nls /gone\n}; f", "ls exited with status 2 at line 3", "`ls ... || true`"),
        ("x=$(cd /; ls /gone)", "ls exited with status 2 at line 2", "`ls ... || true`"),
        ("true | ls /gone", "ls exited with status 2 at line 2", "`ls ... || true`"),
        ("false & wait $!", "wait exited with status 1 at line 2", "`wait ... || true`"),
        ("echo '! :' >f; . ./f && :", ". exited with status 1 at line 2", "`. ... || true`"),
        (
            "echo 'false; :' >f; . ./f",
            "false exited with status 1 at line 1 of ./f",
            "`. FILE && :`",
        ),
        (
            "if false | cat; then :; fi; grep a /dev/null | cat; cd /gone",
            "cd exited with status 1 at line 2",
            "`cd ... || true`",
        ),
        (
            "true |\nls /gone | cat",
            "ls, in a pipe, exited with status 2 at line 3",
            "`{ ls ... || true; }`",
        ),
        (
            "ls /gone & wait",
            "ls, in the background, exited with status 2 at line 2",
            "`{ ls ... || true; } &`",
        ),
        (
            'echo "$(cd /; ls /gone)"',
            "ls, in a substitution, exited with status 2 at line 2",
            "`ls ... || true` inside it",
        ),
    ],
)
def test_a_failure_names_its_line_its_command_and_what_to_write(run, script, problem, remedy):
    assert run(f"true\n{script}\ntrue")[2].startswith(
        f"{problem}; if that is meant, write {remedy}"
    )


def test_a_failure_that_any_shell_reports_gets_no_advice(run):
    assert run("cd / && ls /gone")[2] == "exited with status 2"
    assert run("cd /\nls /gone > /dev/null")[2] == "exited with status 2 at line 2"
    assert run("cd /\n[ -d /gone ] && ls") == (1, "", "")


@pytest.mark.parametrize(
    "argv",
    [
        ["/bin/sh", "-c", "SCRIPT"],
        ["bash", "-euo", "pipefail", "-c", "SCRIPT", "name"],
        ["bash", "--norc", "-ec", "--", "SCRIPT"],
    ],
)
def test_a_script_is_in_no_argument_of_its_shell(argv):
    script = "PASSWORD=hunter2; cat /proc/$$/cmdline; env; echo ${#PASSWORD}"
    argv, variables = hide_script([word.replace("SCRIPT", script) for word in argv])
    output = subprocess.check_output(argv, env=os.environ | variables, text=True)
    assert "eval" in output
    assert "hunter2" not in output
    assert output.endswith("7\n")


@pytest.mark.parametrize(
    "argv", [["sh", "file", "-c", "a; b"], ["psql", "-c", "a; b"], ["sh", "-c", "job a=1"]]
)
def test_any_other_argv_stays_as_it_is(argv):
    assert hide_script(argv) == (argv, {})


def test_a_hidden_script_runs_its_err_trap_once(run):
    assert run(("/bin/bash", "-c", "trap 'echo told' ERR; false"), CRON)[:2] == (1, "told\n")


@pytest.mark.parametrize(
    "script",
    [
        "sh -c 'exit 24'; echo on",
        "sh -c 'exit 24' | cat && echo on",
        "f() { sh -c 'exit 24'; }; (f); echo on",
        "f() { sh -c 'exit 24'; echo on; }; f",
    ],
)
def test_a_script_goes_on_past_an_ok_code_and_stops_at_the_next_failure(run, script):
    assert run(f"{script}; false; echo never", ShellOptions(ok_codes=(24,)))[:2] == (1, "on\n")


def test_a_function_stops_at_a_failure_that_follows_an_ok_code(run):
    script = "f() { sh -c 'exit 24'; false; echo never; }; f"
    assert run(script, ShellOptions(ok_codes=(24,)))[:2] == (1, "")


@pytest.mark.parametrize(
    ("script", "pipefail", "result"),
    [
        ("false | cat; echo on", False, (0, "on\n")),
        ("false; echo on", False, (1, "")),
        ("grep nothing /etc/passwd | cat", True, (1, "")),
        (r"yes | head -1; echo 'a\tb'", True, (0, "y\na\\tb\n")),
        ("#!/bin/sh\nfalse; false | cat", True, (1, "")),
    ],
)
def test_pipefail_keeps_its_meaning(run, script, pipefail, result):
    assert run(script, ShellOptions(pipefail=pipefail))[:2] == result


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ('#!/bin/sh\nfalse\nfalse | echo "$1"', "x\n"),
        ("#!/usr/bin/env bash\n[[ -n $1 ]] && echo 'a\\tb'", "a\\tb\n"),
        (f"\n  #!{sys.executable} -IS\n  import sys\n  if 1:\n    print(sys.argv[1])", "x\n"),
    ],
)
def test_a_first_line_names_the_interpreter(run, script, output):
    assert run(script, None, "x") == (0, output, "")


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
@pytest.mark.parametrize(
    ("script", "notes"),
    [
        (
            "sh -c 'exit 3' | gzip > x.gz && echo uploaded; echo on",
            "sh, in a pipe, exited with status 3 at line 1",
        ),
        ("false 2>&1 | cat || echo never", FALSE_IN_A_PIPE),
        ("echo a | false; echo on", FALSE_IN_A_PIPE),
        ("echo `false | cat` on", FALSE_IN_A_PIPE),
        ("{ echo a | false; } > log; echo on", FALSE_IN_A_PIPE),
        ("exec > /dev/null; echo a | false; echo on", FALSE_IN_A_PIPE),
        ("echo a | false || echo handled", ""),
        ("false; echo on", ""),
        ("sh -c 'exit 5' & wait; echo on", "sh, in the background, exited with status 5 at line 1"),
        ("echo a | cat &> log; wait; cat log", ""),
    ],
)
def test_a_line_from_cron_keeps_its_flow_and_notes_a_failed_pipe(run, shell, script, notes):
    command = (shell, "-c", script)
    code, output, error = run(command, CRON)
    assert (code, output, error.partition(";")[0]) == (*run(command)[:2], notes)


def test_a_script_that_its_checks_make_too_long_for_one_variable_runs(run):
    assert run("if false; then\n" + "a | b\n" * 5000 + 'fi; echo "$1"', None, "x")[:2] == (0, "x\n")


def test_a_script_that_cannot_be_parsed_still_stops(run):
    assert run("for a in 1; { :; }\nfalse | cat\necho on")[:2] == (1, "")
    assert run("echo 'open; echo on")[:2] == (2, "")


@pytest.mark.slow
def test_the_scripts_of_this_machines_packages_stay_well_formed():
    files = sorted(Path("/var/lib/dpkg/info").glob("*.p*"))
    scripts = [text for file in files if (text := file.read_text(errors="replace"))[:4] == "#!/b"]
    assert scripts
    for script in scripts[:200]:
        assert parse(script, is_bash=True).unknown_at is None, script
        checked = with_checks(script, Checks(True, True, True, True, ()))
        assert checked.count("\n") == script.count("\n")
        subprocess.run(["bash", "-n", "-O", "extglob"], input=checked, text=True, check=True)

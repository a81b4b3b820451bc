"""Where a script's statements, pipelines and commands begin and end.

It finds positions, and interprets nothing: the shell still reads the script's own text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_GAP = re.compile(r"(?:[ \t]|\\\n)*(#[^\n]*)?")
_KEYWORD = re.compile(r"(?:[a-z]+|[{}!]|\[\[|\]\])(?![^\s;&|()<>])")
_CLOSING_KEYWORDS = ("then", "elif", "else", "fi", "do", "done", "esac", "}")
_REDIRECTION = re.compile(r"[0-9]*(?:<<<|<<-?|<[&>]|>[>&|]|[<>](?!\())")
_UNQUOTED = re.compile(r"""(?:[^\s;&|()<>'"`$\\]|[^\S \t\n]|\\.?|'[^']*')+""", re.DOTALL)
_IN_QUOTES = re.compile(r'(?:[^"`$\\]|\\.)+', re.DOTALL)
_IN_HERE_DOCUMENT = re.compile(r"(?:[^`$\\]|\\.?)+", re.DOTALL)
_ANSI_C_QUOTES = re.compile(r"\$'(?:[^'\\]|\\.)*'", re.DOTALL)
_BACKTICKS = re.compile(r"`(?:[^`\\]|\\.)*`", re.DOTALL)
_NAME_OF_COPROC = re.compile(r"\w+[ \t]+(?=[{(])")
_EMPTY_PARENTHESES = re.compile(r"\([ \t]*\)")
_ASSIGNMENT = re.compile(r"\w+(?:\[.*\])?\+?=")


class Command(NamedTuple):
    """A simple or a compound command, with its position in the script."""

    start: int
    end: int
    # As written, without redirections. A compound command has only its keyword, and a
    # function's definition has "function" and the name.
    words: list[str]
    blocks: list["Block"]  # its bodies, and the commands that are substituted into its words

    @property
    def call(self) -> list[str]:
        """The words from the program's name on."""
        is_call = [not _ASSIGNMENT.match(word) for word in self.words]
        return self.words[is_call.index(True) :] if any(is_call) else []

    @property
    def program(self) -> str:
        """The program's name, without its folder and quotes."""
        return "".join(self.call[:1]).strip("\"'\\").rpartition("/")[2]


class Pipeline(NamedTuple):
    """Commands joined by `|`."""

    start: int
    commands: list[Command]
    is_negated: bool
    operator: str  # the && or || that follows it, if one does
    operator_at: int

    @property
    def end(self) -> int:
        return self.commands[-1].end


class Statement(NamedTuple):
    """Pipelines joined by `&&` and `||`."""

    pipelines: list[Pipeline]
    ampersand_at: int | None  # if it runs in the background

    @property
    def start(self) -> int:
        return self.pipelines[0].start

    @property
    def end(self) -> int:
        return self.pipelines[-1].end

    @property
    def commands(self) -> list[Command]:
        return [command for pipeline in self.pipelines for command in pipeline.commands]


class Block(NamedTuple):
    """A list of statements: a script, a body, a condition or a substitution."""

    statements: list[Statement]
    is_condition: bool = False  # of an if, a while or an until
    substituted_by: str = ""  # "$(", "`", "<(" or ">(", if it is within a word


class Script(NamedTuple):
    """A parsed script."""

    body: Block  # empty if the text could not be read
    code: str  # the text, with spaces in place of its comments
    unknown_at: int | None = None  # where it is not well formed, or has syntax unknown here


def parse(text: str, *, is_bash: bool) -> Script:
    """Parse a script. One that cannot be read gets an empty body and `unknown_at`."""
    parser = _Parser(text, is_bash)
    try:
        body = parser.whole()
    except (_Unknown, RecursionError):
        return Script(Block([]), text, parser.at)
    code = list(text)
    for start, end in parser.comments:
        code[start:end] = " " * (end - start)
    return Script(body, "".join(code))


def statements_in(block: Block) -> Iterator[Statement]:
    """Yield every statement at any depth, each before those within it."""
    for statement in block.statements:
        yield statement
        for command in statement.commands:
            for inner in command.blocks:
                yield from statements_in(inner)


def commands_in(block: Block) -> Iterator[Command]:
    """Yield every command at any depth."""
    return (command for statement in statements_in(block) for command in statement.commands)


def line_at(text: str, position: int) -> int:
    """Return the number of the line at a position, counted from 1."""
    return text.count("\n", 0, position) + 1


class _Unknown(Exception):
    pass


class _HereDocument(NamedTuple):
    last_line: str  # a pattern
    blocks: list[Block] | None  # of its command, unless quotes keep it from being expanded


class _Parser:
    def __init__(self, text: str, is_bash: bool, at: int = 0) -> None:
        self.text, self.is_bash, self.at = text, is_bash, at
        self.comments: set[tuple[int, int]] = set()
        self._here_documents: list[_HereDocument] = []  # those that begin on the next line

    def whole(self, substituted_by: str = "") -> Block:
        block = self.block(substituted_by=substituted_by)
        if self.at < len(self.text):
            raise _Unknown
        return block

    def block(self, *, is_condition: bool = False, substituted_by: str = "") -> Block:
        statements = []
        while not self._is_at_end_of_block():
            pipelines = [self._pipeline()]
            while pipelines[-1].operator:
                self._skip_lines()
                pipelines.append(self._pipeline())
            statements.append(Statement(pipelines, self.at - 1 if self._take("&") else None))
            if not self._is_at(";;", ";&"):
                self._take(";")
        return Block(statements, is_condition, substituted_by)

    def _is_at_end_of_block(self) -> bool:
        self._skip_lines()
        is_closed = bool(self._is_at(")", ";;", ";&")) or self._keyword() in _CLOSING_KEYWORDS
        return is_closed or self.at == len(self.text)

    def _pipeline(self) -> Pipeline:
        start, is_negated = self.at, False
        while (keyword := self._keyword()) == "!" or (keyword == "time" and self.is_bash):
            is_negated |= self._take(keyword) == "!"
            self._take("-p ")
        commands = [self._command()]
        while not self._is_at("||") and self._take("|&", "|"):
            self._skip_lines()
            commands.append(self._command())
        operator_at = self.at
        return Pipeline(start, commands, is_negated, self._take("&&", "||"), operator_at)

    def _command(self) -> Command:
        keyword = self._keyword()
        start = self.at
        if keyword == "function" and self.is_bash:
            self._take(keyword)
            name = self._word([])
            self._skip_blanks()
            self._match(_EMPTY_PARENTHESES)
            return self._function(start, name)
        if keyword == "coproc" and self.is_bash:
            self._take(keyword)
            self._skip_blanks()
            self._match(_NAME_OF_COPROC)
            body = self._command()
            return Command(start, body.end, [keyword], body.blocks)
        blocks: list[Block] = []
        compound = self._compound(keyword, blocks)
        words, end = [compound] if compound else [], self.at
        while not (compound and self._keyword() in _CLOSING_KEYWORDS):
            if self._redirection(blocks):
                pass
            elif len(words) == 1 and not compound and self._match(_EMPTY_PARENTHESES):
                return self._function(start, words[0])
            elif not compound and (word := self._word(blocks)):
                words.append(word)
            else:
                break
            end = self.at
        if end == start:
            raise _Unknown
        return Command(start, end, words, blocks)

    def _compound(self, keyword: str, blocks: list[Block]) -> str:
        """Read a compound command, if one begins here, and return the word that opens it."""
        if self.is_bash and self._is_at("(("):
            self._bracketed("(", ")", blocks)
            return "(("
        if self._is_at("(") or keyword == "{":
            opening = self._take("(", "{")
            blocks.append(self.block())
            self._expect(")" if opening == "(" else "}")
            return opening
        readers = {"if": self._if, "case": self._case, "for": self._for}
        readers |= {"while": self._while, "until": self._while}
        if self.is_bash:
            readers |= {"[[": self._test, "select": self._for}
        if keyword in _CLOSING_KEYWORDS:
            raise _Unknown
        if keyword not in readers:
            return ""
        self._take(keyword)
        readers[keyword](blocks)
        return keyword

    def _if(self, blocks: list[Block]) -> None:
        blocks.append(self.block(is_condition=True))
        self._expect("then")
        blocks.append(self.block())
        if self._take("elif"):
            return self._if(blocks)
        if self._take("else"):
            blocks.append(self.block())
        return self._expect("fi")

    def _while(self, blocks: list[Block]) -> None:
        blocks.append(self.block(is_condition=True))
        self._loop_body(blocks)

    def _for(self, blocks: list[Block]) -> None:
        if self._is_at("(("):
            self._bracketed("(", ")", blocks)
        elif self._word(blocks):
            self._skip_lines()
        if self._take("in"):
            while self._word(blocks):
                pass
        self._take(";")
        self._loop_body(blocks)

    def _loop_body(self, blocks: list[Block]) -> None:
        self._expect("do")
        blocks.append(self.block())
        self._expect("done")

    def _case(self, blocks: list[Block]) -> None:
        self._word(blocks)
        self._expect("in")
        self._skip_lines()
        while self._keyword() != "esac":
            self._take("(")
            while self._word(blocks) or self._take("|"):
                pass
            self._expect(")")
            blocks.append(self.block())
            self._take(";;&", ";;", ";&")
            self._skip_lines()
        self._expect("esac")

    def _test(self, blocks: list[Block]) -> None:
        """Read up to `]]`. Within it && and | join no commands."""
        while self._keyword() != "]]":
            if not (self._word(blocks) or self._take(*"&|()<>\n")):
                raise _Unknown
        self._expect("]]")

    def _function(self, start: int, name: str) -> Command:
        self._skip_lines()
        body = self._command()
        self.at = body.end
        return Command(start, body.end, ["function", name], body.blocks)

    def _redirection(self, blocks: list[Block]) -> bool:
        self._skip_blanks()
        operator = self._match(_REDIRECTION) or (self._take("&>>", "&>") if self.is_bash else "")
        if not operator:
            return False
        if not (target := self._word(blocks)):
            raise _Unknown
        if re.fullmatch("[0-9]*<<-?", operator):
            indent = "\t*" if operator.endswith("-") else ""
            last_line = re.escape(re.sub(r"""["'\\]""", "", target))
            is_expanded = last_line == re.escape(target)
            self._here_documents.append(
                _HereDocument(f"(?m)^{indent}{last_line}$\n?", blocks if is_expanded else None)
            )
        return True

    def _word(self, blocks: list[Block]) -> str:
        self._skip_blanks()
        start = self.at
        while self._match(_UNQUOTED) or self._expansion(blocks) or self._bash_part(start, blocks):
            pass
        return self.text[start : self.at]

    def _bash_part(self, start_of_word: int, blocks: list[Block]) -> bool:
        """Read a process substitution, an array's items or an extended pattern."""
        if not self.is_bash:
            return False
        if self.text.startswith(("<(", ">("), self.at):
            self._substitution(blocks)
        elif self.at > start_of_word and self.text.startswith("=(", self.at - 1):
            self.at += 1
            while self._word(blocks) or self._take("\n"):
                pass
            self._expect(")")
        elif self.at > start_of_word and re.fullmatch(r"[?*+@!]\(", self._around()):
            self._bracketed("(", ")", blocks)
        else:
            return False
        return True

    def _expansion(self, blocks: list[Block], *, is_quoted: bool = False) -> bool:
        """Read what begins with a double quote, a backtick or a dollar."""
        text, start = self.text, self.at
        if text.startswith('"', start) and not is_quoted:
            self.at += 1
            while self._match(_IN_QUOTES) or self._expansion(blocks, is_quoted=True):
                pass
            self._expect('"')
        elif text.startswith("$((", start):
            self.at += 1
            self._bracketed("(", ")", blocks)
        elif text.startswith("$(", start):
            self._substitution(blocks)
        elif text.startswith("${", start):
            self.at += 1
            self._bracketed("{", "}", blocks)
        elif self._match(_BACKTICKS):
            inner = _without_escapes(text[start + 1 : self.at - 1], is_quoted)
            parser = _Parser(text[: start + 1] + inner, self.is_bash, start + 1)
            blocks.append(parser.whole("`"))
        elif self.is_bash and not is_quoted and self._match(_ANSI_C_QUOTES):
            pass
        elif text.startswith("$", start):
            self.at += 2 if text.startswith(("$#", "$$"), start) else 1
        return self.at > start

    def _substitution(self, blocks: list[Block]) -> None:
        self.at += 2
        outer, self._here_documents = self._here_documents, []
        blocks.append(self.block(substituted_by=self.text[self.at - 2 : self.at]))
        self._here_documents += outer
        self._expect(")")

    def _bracketed(self, opening: str, closing: str, blocks: list[Block]) -> None:
        """Read from an opening bracket to its match."""
        plain = re.compile(rf"""(?s)(?:[^{opening}{closing}'"`$\\]|\\.|'[^']*')+""")
        self.at += 1
        while not self.text.startswith(closing, self.at):
            if self.text.startswith("(", self.at) and opening == "(":
                self._bracketed(opening, closing, blocks)
            elif self.text.startswith("{", self.at) and opening == "{":
                self.at += 1  # within ${...} it opens nothing
            elif not (self._match(plain) or self._expansion(blocks)):
                raise _Unknown
        self.at += 1

    def _skip_lines(self) -> None:
        while self._take("\n"):
            due, self._here_documents = self._here_documents, []
            for document in due:
                self._read_here_document(document)

    def _read_here_document(self, document: _HereDocument) -> None:
        found = re.compile(document.last_line).search(self.text, self.at)
        end, after = found.span() if found else (len(self.text), len(self.text))
        if document.blocks is not None:
            body = _Parser(self.text[:end], self.is_bash, self.at)
            while body._match(_IN_HERE_DOCUMENT) or body._expansion(
                document.blocks, is_quoted=True
            ):
                pass
        self.at = after

    def _skip_blanks(self) -> None:
        if found := _GAP.match(self.text, self.at):
            self.at = found.end()
            if found[1]:
                self.comments.add(found.span(1))

    def _around(self) -> str:
        return self.text[self.at - 1 : self.at + 1]

    def _keyword(self) -> str:
        self._skip_blanks()
        found = _KEYWORD.match(self.text, self.at)
        return found[0] if found else ""

    def _is_at(self, *tokens: str) -> str:
        self._skip_blanks()
        return next((token for token in tokens if self.text.startswith(token, self.at)), "")

    def _take(self, *tokens: str) -> str:
        token = self._is_at(*tokens)
        self.at += len(token)
        return token

    def _expect(self, token: str) -> None:
        self._skip_lines()
        if not self._take(token):
            raise _Unknown

    def _match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""


def _without_escapes(text: str, is_quoted: bool) -> str:
    """Return what the shell reads between backticks, with `_` filling in to keep each position."""

    def unescaped(match: re.Match[str]) -> str:
        if match["nested"]:
            return "_" * len(match[0])
        return f"_{match[0][1]}" if match[0][1] in ('\\$"' if is_quoted else "\\$") else match[0]

    return re.sub(r"(?s)(?P<nested>\\`.*?\\`)|\\.", unescaped, text)

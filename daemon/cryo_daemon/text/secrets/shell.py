"""Splits a shell script into its simple commands, in linear time.

`shlex` makes the words of each command. It knows nothing of command substitutions or here-documents, and
cannot tell `|` from `'|'`, so one pass over the script finds those first. tree-sitter's Bash grammar does
all this, but takes quadratic time on some malformed scripts while it holds the interpreter's lock.
"""

import re
import shlex
from dataclasses import dataclass, field

# `shlex` takes quadratic time on one long word. Here-documents do not count towards this length.
MAX_COMMAND_LENGTH = 1 << 16
MAX_NESTING = 64
# A command takes far more memory than its text.
MAX_COMMANDS = 10_000

_IN_CODE = re.compile(
    r"""(?sx)
      (?P<escape> \\. )
    | (?P<literal> '[^']*+' | \$'(?:[^'\\]|\\.)*+' )
    | (?P<comment> (?<![^\s;&|(]) \#[^\n]*+ )
    | (?P<arithmetic> \$?\(\( [\w\s$<>=!+*/%,-]*+ \)\) )
    | (?P<heredoc> <<(?P<indented>-?) [ \t]*+ (?P<delimiter> (?:[^\s;&|()<>'"]|'[^'\n]*+'|"[^"\n]*+")++ ) )
    | (?P<array> (?<=[\w+]=) \( (?:[^()`'"\\\#]|'[^()']*+'|"[^()`"\\]*+")*+ \) )
    | (?P<header> # The start of a function or of a branch of `case`, or `fix(env)`, which is no shell code.
        \(\) | (?<=\w)\(\w++\) | \bfunction\s++[\w-]++\s*+\{
      | (?:\bcase\s++[^\s()`]++\s++in\s|;;) \s*+ (?!esac) (?:[ ]?\|[ ]?|[^\s()`;&<>])++ \) )
    | (?P<open> [$<>]?\( | [`"] )
    | (?P<redirect> (?:(?<!\S)[0-9]|&)? (?: <<< | <[>&]? | >[>&|]? ) )
    | (?P<separator> [;&|\n)] )
    | (?P<unclosed> ' )
    """
)
_IN_QUOTES = re.compile(r'(?s)(?P<literal>\\[^\n])|(?P<escape>\\\n)|(?P<open>\$\(|[`"])')
_IN_DOCUMENT = re.compile(r"(?s)(?P<literal>\\.)|(?P<open>\$\(|`)")
# Marks a word as a redirection operator. No shell command can hold this character.
_OPERATOR = "\0"


class ShellSyntaxError(ValueError):
    pass


@dataclass
class Command:
    """Words are unquoted. A command substitution stands in them as `$`, and is a command of its own."""

    words: list[str] = field(default_factory=list)
    input_files: list[str] = field(default_factory=list)
    output_files: list[str] = field(default_factory=list)
    # Here-documents and here-strings.
    documents: list[str] = field(default_factory=list)


@dataclass
class _Context:
    """An open quote, substitution or subshell, and the command that is being read in it."""

    closer: str
    tokens: re.Pattern[str]
    source: list[str] = field(default_factory=list)
    command: Command = field(default_factory=Command)


def simple_commands(script: str) -> list[Command]:
    """Every command that the script runs, in no particular order. Raises `ShellSyntaxError`."""
    if _OPERATOR in script:
        raise ShellSyntaxError("a null character")
    return _Lexer(script, _IN_CODE, 0).run()


class _Lexer:
    def __init__(self, script: str, tokens: re.Pattern[str], depth: int) -> None:
        self._script = script
        self._position = 0
        self._depth = depth
        self._contexts = [_Context("", tokens)]
        self._commands: list[Command] = []
        # The here-documents whose bodies begin on the next line.
        self._pending: list[tuple[re.Match[str], Command]] = []

    def run(self) -> list[Command]:
        while token := self._contexts[-1].tokens.search(self._script, self._position):
            self._contexts[-1].source.append(self._script[self._position : token.start()])
            self._position = token.end()
            self._take(token)
            if len(self._commands) + len(self._pending) > MAX_COMMANDS:
                raise ShellSyntaxError("too many commands")
        if len(self._contexts) > 1 or self._pending:
            raise ShellSyntaxError("a quote, bracket or here-document is not closed")
        if self._contexts[0].tokens is _IN_CODE:
            self._contexts[0].source.append(self._script[self._position :])
            self._end_command()
        return self._commands

    def _take(self, token: re.Match[str]) -> None:
        context, text = self._contexts[-1], token[0]
        if text == context.closer:
            self._close()
            return
        match token.lastgroup:
            case "literal":
                context.source.append(shlex.quote(text[2:-1]) if text[0] == "$" else text)
            case "escape" if text != "\\\n":
                # Before a letter or a dot, a backslash is more likely part of a Windows path.
                context.source.append(f"\\{text}" if text[1].isalnum() or text[1] == "." else text)
            case "heredoc":
                self._pending.append((token, context.command))
            case "redirect":
                context.source.append(f" {_OPERATOR}{text.lstrip('0123456789&')} ")
            case "open":
                self._open(text)
            case "array":
                self._commands.append(Command(["for", *_split(text[1:-1])]))  # Both only list words.
            case "separator" | "header":
                self._end_command()
                if text == "\n":
                    self._read_documents()
            case "unclosed":
                raise ShellSyntaxError("a quote is not closed")

    def _open(self, opener: str) -> None:
        if self._depth + len(self._contexts) > MAX_NESTING:
            raise ShellSyntaxError("too deeply nested")
        outer = self._contexts[-1]
        if opener == '"':
            outer.source.append(opener)
            self._contexts.append(_Context(opener, _IN_QUOTES, outer.source))
        else:
            outer.source.append(" " if opener == "(" else "$")
            self._contexts.append(_Context("`" if opener == "`" else ")", _IN_CODE))

    def _close(self) -> None:
        if self._contexts[-1].tokens is _IN_QUOTES:
            self._contexts[-1].source.append('"')
        else:
            self._end_command()
        self._contexts.pop()

    def _end_command(self) -> None:
        context = self._contexts[-1]
        source, command = "".join(context.source), context.command
        context.source, context.command = [], Command()
        words = iter(_split(source))
        for word in words:
            if not word.startswith(_OPERATOR):
                command.words.append(word)
            elif word[1:] == "<<<":
                command.documents.append(next(words, ""))
            else:
                (command.input_files if word[1] == "<" else command.output_files).append(next(words, ""))
        if source.strip() or self._pending:
            self._commands.append(command)

    def _read_documents(self) -> None:
        for token, command in self._pending:
            [delimiter] = _split(token["delimiter"]) or [""]
            body = self._lines_until(delimiter, "\t" if token["indented"] else "")
            command.documents.append(body)
            if delimiter == token["delimiter"]:  # The shell expands a body whose delimiter is not quoted.
                self._commands += _Lexer(body, _IN_DOCUMENT, self._depth + MAX_NESTING // 4).run()
        self._pending = []

    def _lines_until(self, delimiter: str, indent: str) -> str:
        start = self._position
        while self._position < len(self._script):
            line = self._position
            self._position = self._script.find("\n", line) + 1 or len(self._script)
            if self._script[line : self._position].lstrip(indent).rstrip("\r\n") == delimiter:
                return self._script[start:line]
        raise ShellSyntaxError("a here-document is not closed")


def _split(source: str) -> list[str]:
    if len(source) > MAX_COMMAND_LENGTH:
        raise ShellSyntaxError("a command is too long")
    if not any(quote in source for quote in "'\"\\"):
        return source.split()
    try:
        return shlex.split(source)
    except ValueError as error:
        raise ShellSyntaxError(str(error)) from None

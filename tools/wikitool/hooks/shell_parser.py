"""Parsing of a shell script into commands, including those inside `env`, `sh -c` or `xargs`."""

import marshal
import os
import re
import signal
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from wikitool.core.startup import Record
from wikitool.hooks.shell_command import (
    UNKNOWN,
    ShellCommand,
    get_nested_script,
    get_piped_text,
    get_wrapped_command,
    list_find_actions,
)

MAX_SCRIPT_BYTES = 1 << 20
MAX_NESTING_DEPTH = 20
MAX_CPU_SECONDS = 1  # CPU time, so that the result does not depend on the machine's load

# The grammar misparses line continuations and empty backticks. Group 1 keeps other escapes.
_NO_OP_PATTERN = r"(\\[^\n])|\\\n|``"

_ESCAPE_OR_ARITHMETIC_PATTERN = r"""\\.|\$?\(\([^\n'"]{0,200}?\)\)"""
_STRING_TOKEN_PATTERN = rf'(?s){_ESCAPE_OR_ARITHMETIC_PATTERN}|"|\$\('
_CODE_TOKEN_PATTERN = (
    rf"(?s){_ESCAPE_OR_ARITHMETIC_PATTERN}"
    r"""|\$'(?:\\.|[^'\\])*+'|'[^']*'|(?<![^\s;&|(])#[^\n]*|["()\n]|<<<"""
    r"""|<<(?P<dash>-?)[ \t]*(?P<word>(?:'[^'\n]*'|"[^"\n]*"|\\.|[^ \t\n;&|()<>'"`\\])+)"""
)

_SUBSHELL_NODES = ("subshell", "command_substitution", "pipeline")
_CHAIN_NODES = ("list", "pipeline", "negated_command")
_REDIRECT_NODES = ("file_redirect", "herestring_redirect", "heredoc_redirect")


class CommandTooComplexError(Exception):
    """The script exceeds a limit on size, nesting depth or CPU time."""


class _Heredoc(Record):
    body: str
    expands: bool  # the delimiter is unquoted, so the shell runs substitutions in `body`


def run_with_cpu_limit[T](function: Callable[[], T]) -> T:
    """Return `function()`, whose result must be marshallable, within `MAX_CPU_SECONDS`.

    Python cannot interrupt the parser's C code, so it runs in a child process that SIGPROF kills.
    """
    read_fd, write_fd = os.pipe()
    child_pid = os.fork()
    if child_pid == 0:
        _run_in_child(function, write_fd)
    os.close(write_fd)
    with open(read_fd, "rb") as pipe:
        output = pipe.read()
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
    if exit_code == -signal.SIGPROF:
        raise CommandTooComplexError(f"checking it takes over {MAX_CPU_SECONDS} s of CPU time")
    if exit_code:
        raise RuntimeError(f"the shell check exited with code {exit_code}: {output[:200]!r}")
    result: T = marshal.loads(output)
    return result


def parse_shell_commands(script: str, directory: str) -> list[ShellCommand]:
    """Return the commands that `script` would run in `directory`, in execution order."""
    if len(script) > MAX_SCRIPT_BYTES:
        raise CommandTooComplexError(f"it is larger than {MAX_SCRIPT_BYTES >> 20} MiB")
    return _CommandCollector(script, _Scope(directory), depth=0).collect()


def _run_in_child(function: Callable[[], Any], write_fd: int) -> NoReturn:
    exit_code = 1
    try:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        with open(write_fd, "wb", closefd=False) as pipe:
            marshal.dump(function(), pipe)
        exit_code = 0
    except Exception as error:
        os.write(write_fd, repr(error).encode())
    finally:
        os._exit(exit_code)


class _Scope:
    """The working directory and the variables, as far as they are statically known."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.variables = {"HOME": os.path.expanduser("~")}
        self._expanded_length = 0

    def expand(self, name: str) -> str:
        value = self.directory if name == "PWD" else self.variables.get(name, UNKNOWN)
        self._expanded_length += len(value)
        if self._expanded_length > 16 * MAX_SCRIPT_BYTES:
            raise CommandTooComplexError("its variables expand to over 16 MiB")
        return value


class _SyntaxTree:
    """The tree-sitter parse of a script, with quote removal and variable expansion."""

    def __init__(self, text: str, scope: _Scope) -> None:
        self._scope = scope
        self._source = _encode_non_ascii(re.sub(_NO_OP_PATTERN, r"\1", text))
        self.root = _get_parser().parse(self._source.encode()).root_node

    def get_text(self, node: Node) -> str:
        return _decode_non_ascii(self._source[node.start_byte : node.end_byte])

    def expand_words(self, nodes: list[Node]) -> list[str]:
        words = []
        for node in nodes:
            start = self._source[node.start_byte : node.start_byte + 2]
            is_split = start.startswith("$") and start != "$'"
            if is_split:
                words += self.expand_word(node).split()
            else:
                words.append(self.expand_word(node))
        return words

    def expand_word(self, node: Node) -> str:
        match node.type:
            case "raw_string":
                return self.get_text(node)[1:-1]
            case "ansi_c_string":
                escaped = self.get_text(node)[2:-1].encode("ascii", "backslashreplace")
                return escaped.decode("unicode_escape", "replace")
            case "string":
                return self._expand_string(node)
            case "concatenation" | "command_name":
                return "".join(map(self.expand_word, node.children))
            case "simple_expansion" | "expansion":
                return self._scope.expand(self.get_text(node).strip().strip("${}"))
            case "command_substitution" | "process_substitution" | "arithmetic_expansion":
                return UNKNOWN
        text = self.get_text(node)
        return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text

    def _expand_string(self, node: Node) -> str:
        segments, offset = [], node.start_byte + 1
        for child in node.named_children:
            if child.type == "string_content":
                continue
            # The grammar counts the white space before an expansion as part of it.
            length = len(self._source[child.start_byte : child.end_byte].lstrip())
            literal = self._source[offset : child.end_byte - length]
            segments += [_unescape_quoted(literal), self.expand_word(child)]
            offset = child.end_byte
        segments.append(_unescape_quoted(self._source[offset : node.end_byte - 1]))
        return "".join(segments)


def _unescape_quoted(quoted: str) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", _decode_non_ascii(quoted))


def _encode_non_ascii(text: str) -> str:
    """Hex-encode non-ASCII characters, on which the grammar's scanner can segfault."""

    def encode_match(match: re.Match[str]) -> str:
        return f"_utf8_{match[0].encode(errors='surrogatepass').hex()}_"

    return text if text.isascii() else re.sub(r"[^\x00-\x7f]+", encode_match, text)


def _decode_non_ascii(text: str) -> str:
    def decode_match(match: re.Match[str]) -> str:
        return bytes.fromhex(match[1]).decode(errors="replace")

    return re.sub(r"_utf8_((?:[89a-f][\da-f])+)_", decode_match, text) if "_utf8_" in text else text


def _extract_heredocs(text: str) -> tuple[str, dict[str, _Heredoc]]:
    """Return `text` with each here-document replaced by `< NAME`, and the bodies by NAME."""
    if "<<" not in text:
        return text, {}
    scanner = _HeredocScanner(text)
    scanner.scan()
    return "".join(scanner.segments), scanner.heredocs


class _HeredocScanner:
    def __init__(self, text: str) -> None:
        self.segments: list[str] = []
        self.heredocs: dict[str, _Heredoc] = {}
        self._text = text
        self._offset = 0
        self._open_delimiters: list[str] = []  # unclosed quotes and parentheses
        self._pending_operators: dict[int, re.Match[str]] = {}  # by segment index

    def scan(self) -> None:
        while token := self._find_next_token():
            self.segments += [self._text[self._offset : token.start()], token[0]]
            self._offset = token.end()
            self._consume_token(token)
        self.segments.append(self._text[self._offset :])

    def _find_next_token(self) -> re.Match[str] | None:
        pattern = (
            _STRING_TOKEN_PATTERN if self._open_delimiters[-1:] == ['"'] else _CODE_TOKEN_PATTERN
        )
        return re.compile(pattern).search(self._text, self._offset)

    def _consume_token(self, token: re.Match[str]) -> None:
        innermost = "".join(self._open_delimiters[-1:])
        if (innermost, token[0]) in (('"', '"'), ("(", ")")):
            self._open_delimiters.pop()
        elif token[0] in ('"', "(", "$("):
            self._open_delimiters.append(token[0][-1])
        elif token.lastgroup == "word":
            self._pending_operators[len(self.segments) - 1] = token
        elif token[0] == "\n":
            for segment_index, operator in self._pending_operators.items():
                self._read_body(segment_index, operator)
            self._pending_operators = {}

    def _read_body(self, segment_index: int, operator: re.Match[str]) -> None:
        delimiter = re.sub(r"""['"\\]""", "", operator["word"])
        indent = r"\t*" if operator["dash"] else ""
        terminator = r"(?=\n|\Z|\))" if self._open_delimiters else r"(?:\n|\Z)"
        end_pattern = re.compile(f"^{indent}{re.escape(delimiter)}{terminator}", re.MULTILINE)
        end = end_pattern.search(self._text, self._offset)
        if not end:
            return  # no terminator: keep the text, which may contain commands
        name = f"/_heredoc/{len(self.heredocs)}"
        body = self._text[self._offset : end.start()]
        self.heredocs[name] = _Heredoc(body=body, expands=delimiter == operator["word"])
        self.segments[segment_index] = f" < {name} "
        self._offset = end.end()


@cache
def _get_parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


class _CommandCollector:
    """Collects the commands of one script. Each `_visit*` method returns the node's stdout."""

    def __init__(self, script: str, scope: _Scope, depth: int) -> None:
        if depth > MAX_NESTING_DEPTH:
            raise CommandTooComplexError(f"it nests more than {MAX_NESTING_DEPTH} shells")
        self._scope = scope
        self._depth = depth
        script, self._heredocs = _extract_heredocs(script)
        self._tree = _SyntaxTree(script, scope)
        self._commands: list[ShellCommand] = []

    def collect(self) -> list[ShellCommand]:
        directory = self._scope.directory
        self._visit(self._tree.root, "", [])
        self._scope.directory = directory
        return self._commands

    def _collect_nested(self, script: str) -> None:
        self._commands += _CommandCollector(script, self._scope, self._depth + 1).collect()

    def _visit(self, node: Node, stdin: str, redirects: list[Node]) -> str:
        """Pass `redirects` down, because the grammar attaches them to a whole chain."""
        directory = self._scope.directory
        if node.type == "command":
            output = self._visit_command(node, stdin, redirects)
        elif node.type == "redirected_statement":
            output = self._visit_redirected(node, stdin, redirects)
        elif node.type in _CHAIN_NODES:
            output = self._visit_chain(node, stdin, redirects)
        else:
            output = self._visit_other(node, stdin, redirects)
        if node.type in _SUBSHELL_NODES:
            self._scope.directory = directory
        return output

    def _visit_command(self, node: Node, stdin: str, outer_redirects: list[Node]) -> str:
        parts = node.children_by_field_name("name") + node.children_by_field_name("argument")
        redirects = []
        for child in node.named_children:
            if child.type in _REDIRECT_NODES:
                redirects.append(child)
            elif child.child_count:
                self._visit(child, stdin, [])
        for redirect in redirects + outer_redirects:
            stdin = self._visit_redirect(redirect) or stdin
            # The grammar attaches the arguments after a redirection to the redirection node.
            parts += redirect.children_by_field_name("destination")[1:]
            parts += redirect.children_by_field_name("argument")
        command = ShellCommand(self._tree.expand_words(parts), self._scope.directory, stdin)
        self._add_command(command)
        return get_piped_text(command) or stdin

    def _visit_redirected(self, node: Node, stdin: str, redirects: list[Node]) -> str:
        inner_redirects = [child for child in node.named_children if child.type in _REDIRECT_NODES]
        body = node.child_by_field_name("body")
        if body:
            return self._visit(body, stdin, inner_redirects + redirects)
        return self._visit_other(node, stdin, redirects)

    def _visit_chain(self, node: Node, stdin: str, redirects: list[Node]) -> str:
        *leading_nodes, last_node = node.named_children
        for child in leading_nodes:
            output = self._visit(child, stdin, [])
            if node.type == "pipeline":
                stdin = output
        return self._visit(last_node, stdin, redirects)

    def _visit_other(self, node: Node, stdin: str, redirects: list[Node]) -> str:
        if node.type in _REDIRECT_NODES:
            return self._visit_redirect(node)
        if node.type in ("variable_assignment", "for_statement"):
            name = node.child_by_field_name("name") or node.child_by_field_name("variable")
            values = node.children_by_field_name("value")
            if name and values:
                value = " ".join(map(self._tree.expand_word, values))
                self._scope.variables[self._tree.get_text(name)] = value
        for redirect in redirects:
            stdin = self._visit_redirect(redirect) or stdin
        for child in node.named_children:
            self._visit(child, stdin, [])
        return stdin

    def _visit_redirect(self, node: Node) -> str:
        """Record an output redirection, or return the stdin that `node` provides."""
        stdin = ""
        for child in node.named_children:
            if child.type == "heredoc_body":
                stdin = self._tree.get_text(child)
            self._visit(child, "", [])
        if node.type == "herestring_redirect" and node.named_children:
            return self._tree.expand_word(node.named_children[-1])
        destination = node.child_by_field_name("destination")
        if destination is None:
            return stdin
        target = self._tree.expand_word(destination)
        if any(">" in child.type for child in node.children if not child.is_named):
            self._commands.append(ShellCommand([], self._scope.directory, redirect_target=target))
        return self._read_heredoc(target)

    def _read_heredoc(self, name: str) -> str:
        heredoc = self._heredocs.get(name)
        if heredoc is None:
            return ""
        if heredoc.expands and ("$(" in heredoc.body or "`" in heredoc.body):
            unquoted = heredoc.body.replace('"', "")
            self._collect_nested(f'_="{unquoted}"')
        return heredoc.body

    def _add_command(self, command: ShellCommand) -> None:
        if command.program in ("cd", "pushd"):
            self._scope.directory = command.resolve_path(_get_cd_target(command.arguments))
        elif (script := get_nested_script(command)) is not None:
            self._collect_nested(script)
            self._commands.append(command)
        elif (words := get_wrapped_command(command)) is not None:
            self._add_command(ShellCommand(words, command.directory, command.stdin))
        elif command.words:
            self._commands.append(command)
        if command.program == "find":
            for action in list_find_actions(command.arguments):
                self._add_command(ShellCommand(action, command.directory))


def _get_cd_target(arguments: list[str]) -> str:
    if not arguments:
        return "~"
    return next((word for word in arguments if not word.startswith("-")), UNKNOWN)

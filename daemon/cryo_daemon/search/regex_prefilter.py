"""The literal texts that every match of a regular expression contains, so that the index can narrow it down.

The pattern, which RE2 must have accepted, is split into tokens, and the runs of plain characters outside any
group are kept. Missing a literal only costs time, while a wrong one would lose hits. So a top-level `|`, or
an escape that is not known here, gives no literals at all.
"""

import re

_TOKEN = re.compile(
    r"""
      (?P<flags> \(\?[-imsU]*\) )
    | (?P<repeat> [*?+] | \{[0-9]+(?:,[0-9]*)?\} )
    | (?P<unknown> \\[^dDsSwWbBAzntrfv!-/:-@\[-`{-~ ] )
    | (?P<other> \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\] | \\[A-Za-z] | [.^$] )
    | (?P<structure> [()|] )
    | \\?(?P<character> . )
    """,
    re.VERBOSE | re.DOTALL,
)


def required(pattern: str) -> list[str]:
    runs, depth, follows_character = [""], 0, False
    for token in _TOKEN.finditer(pattern):
        kind, text = token.lastgroup, token[0]
        if kind == "unknown" or (text == "|" and not depth):
            return []
        if kind == "flags":  # A repeat that follows flags applies to what came before the flags.
            continue
        depth += (text == "(") - (text == ")")
        if kind == "character" and not depth:
            runs[-1] += token["character"]
        elif kind == "repeat" and follows_character:
            runs[-1:] = runs[-1][:-1], ""  # The repeated character may be absent.
        else:
            runs.append("")
        follows_character = kind == "character" and not depth
    return list(filter(None, runs))

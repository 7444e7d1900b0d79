"""The texts that every match of a regular expression holds, so that the index can say where to look.

It errs only one way: whatever is not plainly a run of characters at the top level is passed over, and
syntax that it does not know gives no literal at all. The pattern must be one that RE2 accepts.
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
        if kind == "flags":  # A repeat after them is of what came before them.
            continue
        depth += (text == "(") - (text == ")")
        if kind == "character" and not depth:
            runs[-1] += token["character"]
        elif kind == "repeat" and follows_character:
            runs[-1:] = runs[-1][:-1], ""
        else:
            runs.append("")
        follows_character = kind == "character" and not depth
    return list(filter(None, runs))

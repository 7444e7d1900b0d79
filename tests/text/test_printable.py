import json
import unicodedata

from cryo_daemon.text.printable import one_line, printable, printable_json

EVERYTHING = "".join(map(chr, range(0x3000)))
REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def controls(text):
    return {
        c
        for c in text
        if unicodedata.category(c) in ("Cc", "Cs") or unicodedata.bidirectional(c) in REORDERING
    }


def test_only_tab_and_newline_stay_controls():
    assert controls(printable(EVERYTHING + "\udc80")) == {"\t", "\n"}
    assert printable("a\r\nb\x1b[2J\u202e") == "a\nb␛[2J<U+202E>"


def test_other_text_is_untouched():
    ordinary = "é 東京 עברית \u200d👩‍💻\tx\n"
    assert printable(ordinary) == ordinary


def test_json_keeps_its_value():
    escaped = printable_json(json.dumps(EVERYTHING, ensure_ascii=False))
    assert json.loads(escaped) == EVERYTHING and not controls(escaped)


def test_one_line():
    assert len(one_line(EVERYTHING).splitlines()) == 1
    assert one_line("a\r\n\r\nb\tc") == "a b\tc"

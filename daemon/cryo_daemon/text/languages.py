"""Telling which language a few words are in, and stemming in the languages that the index does not stem.

A language is known by its script, or else by its function words. They are listed folded, and without those
that are common in English or in code, such as `do`, `in`, `os` and `var`.
"""

import collections
import itertools
import unicodedata
from collections.abc import Iterable, Sequence

from cryo_daemon.text import stems

_FUNCTION_WORDS = {
    language: frozenset(listed.split())
    for language, listed in {
        "german": """aber auch auf aus bei das dass dem den der des die du ein eine einem einen einer es fur
            habe haben ich ihr im ist kann mein meine meinen mich mir mit nach nicht noch oder sich sie sind
            uber und vom von wie wir wird wo zu zum zur""",
        "french": """au aux avec ce ces cette dans de des du elle en est et il ils je la le les ma mais mes
            mon ne nous ou pas pour pourquoi qu que quel quelle qui se sont sur un une vous""",
        "spanish": """al como con cual cuando de del donde el ella en es esta estan este la las lo los mas mi
            mis muy para pero por que se sin sobre su sus tengo un una unas unos""",
        "portuguese": """ao aos com como da das de dos ela ele em essa esta estao eu foi isso mais meu meus
            minha na nao nas nos onde para pela pelo por qual que sao se seu sobre sua um uma voce""",
        "italian": """al alla anche che con da dei del della delle di gli ho il la le lo mi mia mio nel nella
            non perche piu questa questo si sono sul sulla un una uno""",
        "dutch": """aan als bij dat de deze die dit een en heb heeft het hoe ik je maar met mijn naar niet om
            ook op te uit van voor wat wordt zijn""",
        "swedish": "ar att av den det en ett fran har hur inte jag kan med mina och om pa som till vad",
        "danish": "af den der det en er et fra har hvad hvordan ikke jeg kan med og om pa som til",
        "norwegian": "av den det en er et fra har hva hvordan ikke jeg kan med og om pa som til",
        "finnish": "ei etta ja jos kanssa kuin kun mika mina minun miten mita mutta ole olen oli ovat tama",
        "polish": "ale co czy dla jak jest mam moj moja na nie od oraz po przez sa sie ze",
        "czech": "ale co jak jako je jsem jsou muj na nebo neni od po se ze",
        "hungarian": "az egy es ez hogy hogyan csak meg mint nem vagy van volt",
        "romanian": "ca care cu cum de din este la mai meu nu pe pentru sa si sunt un",
        "turkish": "ama ben benim bir bu cok daha degil gibi icin ile nasil ne nedir olarak",
        "indonesian": "adalah akan apa bagaimana dalam dan dari dengan di ini itu ke saya tidak untuk yang",
    }.items()
}
# Which languages there are depends on PyStemmer's version.
LATIN = tuple(language for language in _FUNCTION_WORDS if language in stems.LANGUAGES)
_BY_SCRIPT = {"GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi", "TAMIL": "tamil"}
# These stemmers know some endings by their accents, which folding has removed. A vowel is then left over.
_ROMANCE = ("french", "spanish", "portuguese", "italian", "romanian")
_LANGUAGES_OF_WORD = {
    word: [language for language in LATIN if word in _FUNCTION_WORDS[language]]
    for word in itertools.chain(*_FUNCTION_WORDS.values())
}
_SPELLED_OUT = {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"}
_SPELL_OUT = str.maketrans(_SPELLED_OUT)
_MAX_DIGRAPHS = 4


def detect(folded_words: Iterable[str]) -> list[str]:
    """The languages whose function words are most of those here. Empty if English has as many as any."""
    distinct = set(folded_words)
    if not (foreign := _LANGUAGES_OF_WORD.keys() & distinct):
        return []
    votes = collections.Counter(name for word in sorted(foreign) for name in _LANGUAGES_OF_WORD[word])
    most = max(votes.values(), default=0)
    is_english = len((distinct - foreign) & stems.STOP_WORDS) >= most
    return [] if is_english else [language for language, count in votes.items() if 2 * count > most]


def of_script(word: str) -> str | None:
    """The language of a word whose script is enough to tell."""
    return _BY_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0])


def stems_in(language: str, folded_words: Sequence[str]) -> list[str]:
    stemmed: list[str] = stems.stemmer(language).stemWords(folded_words)
    return [stem.rstrip("aeio") for stem in stemmed] if language in _ROMANCE else stemmed


def spelled_out(word: str) -> str:
    """The word as it is typed on a keyboard without its letters: `groesse` for `Größe`."""
    return unicodedata.normalize("NFC", word).casefold().translate(_SPELL_OUT)


def without_digraphs(folded: str) -> list[str]:
    """The folded words that this may be the spelling out of: `grosse` for `groesse`."""
    places = [at + 1 for at in range(len(folded)) if folded[at : at + 2] in _SPELLED_OUT.values()]
    places = places[:_MAX_DIGRAPHS]
    return [
        "".join(letter for at, letter in enumerate(folded) if at not in dropped)
        for count in range(1, len(places) + 1)
        for dropped in itertools.combinations(places, count)
    ]

"""Split a text in any script into the words and phrases that are counted."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import regex

# A letter of a script that is written without spaces. SA is Thai, Lao, Khmer, Myanmar and their
# kin. U+30FC lengthens a vowel in both Japanese syllabaries.
_UNSPACED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Bopomofo}\p{Yi}\p{Javanese}\p{Balinese}"
    r"\p{Line_Break=SA}]&&[\p{L}\p{Nl}]]"
)
_TAGS = r"\U000e0020-\U000e007f"  # they spell the region of a flag such as Scotland's
_PICTURE = rf"\p{{Extended_Pictographic}}[{_TAGS}]*"
_EMOJI = regex.compile(rf"(\p{{Regional_Indicator}}{{1,2}}|{_PICTURE}(?:\u200d{_PICTURE})*)")
_LETTER = rf"[[\p{{L}}\p{{N}}_]--{_UNSPACED}]"
_WORD = regex.compile(rf"{_UNSPACED}\p{{M}}*|{_LETTER}[{_LETTER}\p{{M}}]*", regex.V1)
_UNSPACED_RUN = regex.compile(rf"(?:{_UNSPACED}\p{{M}}*){{2,}}", regex.V1)
_CHARACTER = regex.compile(r".\p{M}*")
# Skin tones, and marks that cannot be seen. A zero-width space still parts words, and a joiner
# still joins emoji.
_IGNORED = regex.compile(
    rf"[[\p{{Default_Ignorable_Code_Point}}\p{{Emoji_Modifier}}]--[\u200b\u200d{_TAGS}]]"
    r"|\u200d(?!\p{Extended_Pictographic})",
    regex.V1,
)
# For UTF-8: ASCII's capitals to lower case, and its punctuation to spaces.
_ASCII_FOLD = bytes(
    ord(character.lower() if character.isalnum() or character == "_" else " ")
    for character in map(chr, range(128))
) + bytes(range(128, 256))
_TWO_OR_MORE = re.compile(r"\b\w\w+\b")
_LONGEST_CACHED = 24  # characters: longer pieces seldom come again

EVERY_SCRIPT = "every script"
TWO_OR_MORE_CHARACTERS = "two or more characters"  # only models saved in format 1 split this way


def _normalised(text: str) -> str:
    """One spelling for all that differ only in case, width or how their accents are encoded."""
    decomposed = unicodedata.normalize("NFKD", text)
    # Folding leaves the dot of a Turkish capital I on its i.
    return unicodedata.normalize("NFC", decomposed.casefold().replace("i\u0307", "i"))


def _words(text: str, with_pairs: bool) -> list[str]:
    """Pieces in ASCII are words as they stand, which is several times quicker than a pattern."""
    pieces = text.encode(errors="replace").translate(_ASCII_FOLD).decode().split()
    if text.isascii():
        return pieces
    words = []
    for piece in pieces:
        if piece.isascii():
            words.append(piece)
        elif len(piece) <= _LONGEST_CACHED:
            words += _cached_words_of_piece(piece, with_pairs)
        else:
            words += _words_of_piece(piece, with_pairs)
    return words


def _words_of_piece(piece: str, with_pairs: bool) -> tuple[str, ...]:
    """Where a script has no spaces, each character is a word."""
    words = []
    # Emoji come out first, since normalising would turn some into letters or punctuation.
    for index, part in enumerate(_EMOJI.split(_IGNORED.sub("", piece))):
        if index % 2:
            words.append(part)
        elif part:
            part = _normalised(part)
            words += _WORD.findall(part)
            for run in _UNSPACED_RUN.findall(part) if with_pairs else ():
                words += map("".join, pairwise(_CHARACTER.findall(run)))
    return tuple(words)


_cached_words_of_piece = lru_cache(2**15)(_words_of_piece)

_RULES: dict[str, Callable[[str, bool], list[str]]] = {
    EVERY_SCRIPT: _words,
    TWO_OR_MORE_CHARACTERS: lambda text, _: _TWO_OR_MORE.findall(text.lower()),
}


@dataclass(frozen=True)
class Splitter:
    rule: str = EVERY_SCRIPT
    ngram_range: tuple[int, int] = (1, 1)

    def __call__(self, text: str) -> list[str]:
        shortest, longest = self.ngram_range
        # Longer phrases hold the pairs of characters already.
        words = _RULES[self.rule](text, longest == 1)
        if longest == 1:
            return words
        phrases: list[str] = []
        for length in range(shortest, min(longest, len(words)) + 1):
            phrases += map(" ".join, zip(*(words[start:] for start in range(length)), strict=False))
        return phrases

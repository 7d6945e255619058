"""Text as the units that an error rate counts, in any script."""

import re
import unicodedata

# Han, kana, Thai, Lao, Tibetan, Burmese and Khmer, which put no spaces between words.
UNSPACED = re.compile(
    "([\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff])"
)
APOSTROPHES = "'’ʼ"


def plain_words(text: str) -> str:
    """In lower case and without punctuation. Marks stay, since many scripts spell vowels with them.

    In a script without spaces, each character is a word.
    """
    letters = map(_plain, unicodedata.normalize("NFKC", text).casefold())
    return " ".join(UNSPACED.sub(r" \1 ", "".join(letters)).split())


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if character in APOSTROPHES or category == "Cf":  # joiners, and marks of direction
        return ""
    return " " if category[0] in "PS" else character


def is_english(language: str | None, transcript: str) -> bool:
    if language:
        return language.lower() in ("en", "english")
    return all(letter.isascii() for letter in transcript if letter.isalpha())

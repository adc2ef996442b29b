import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genclf.data.splitting import TWO_OR_MORE_CHARACTERS, Splitter

split = Splitter()
FAMILY = "👨\u200d👩\u200d👧"
WALES = "🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Plan B: a 5-star_inn!", "plan b a 5 star_inn"),
        ("Plan\u00a0B\u2014it\u2019s “fine”", "plan b it s fine"),
        ("मुझे किताबें पसंद हैं।", "मुझे किताबें पसंद हैं"),
        ("நான் வீட்டில்", "நான் வீட்டில்"),
        ("كَتَبَ الدَّرْسَ", unicodedata.normalize("NFC", "كَتَبَ الدَّرْسَ")),
        ("나는 학교에", "나는 학교에"),
        ("天气好。冷", "天 气 好 冷 天气 气好"),
        ("買ったPC", "買 っ た pc 買っ った"),
        ("ケーキ", "ケ ー キ ケー ーキ"),
        ("กินดี", "กิ น ดี กิน นดี"),
        ("so😀😀good", "so 😀 😀 good"),
        (f"{FAMILY}{WALES}🇯🇵🇧🇷", f"{FAMILY} {WALES} 🇯🇵 🇧🇷"),
        ("Acme™ ‼️", "acme ™ ‼"),
        ("one\u200btwo \ud800x", "one two x"),
        (" \t…", ""),
    ],
    ids=ascii,
)
def test_words(text, words):
    assert split(text) == words.split()


@pytest.mark.parametrize(
    "spellings",
    [
        ("STRASSE", "Straße"),
        ("İzmir", "izmir"),
        ("\uff37\uff49\uff26\uff49", "wifi"),
        ("ﾊﾟﾝ", "パン"),
        ("hy\u00adphen", "hyphen"),
        ("می\u200cروم", "میروم"),
        ("👍🏾", "👍"),
        ("❤\ufe0f", "❤"),
    ],
    ids=ascii,
)
def test_spellings_agree(spellings):
    assert split(spellings[0]) == split(spellings[1]) != []


@given(st.text() | st.text("aZ =é\u0301\u0338≠한が\u3099ि क़ᾳ\u0345😀\u200d"))
def test_composed_and_decomposed_texts_agree(text):
    assert split(unicodedata.normalize("NFC", text)) == split(unicodedata.normalize("NFD", text))


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_splits_alike_beside_other_scripts(text):
    assert split(f"«{text}»") == split(text)


def test_phrases():
    assert Splitter(ngram_range=(1, 2))("Not so, 好吃") == [
        *("not", "so", "好", "吃"),
        *("not so", "so 好", "好 吃"),
    ]
    assert Splitter(ngram_range=(3, 9))("a b c d") == ["a b c", "b c d", "a b c d"]


def test_the_rule_of_format_1():
    assert Splitter(TWO_OR_MORE_CHARACTERS)("A Straße 天气好 😀") == ["straße", "天气好"]

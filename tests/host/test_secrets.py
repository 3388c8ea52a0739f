import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf.host.secrets import MASK, Masker


@pytest.mark.parametrize("name", ["GH_TOKEN", "API_KEY", "my_secret", "PGPASSWORD", "DATABASE_URL"])
def test_secret_names(name):
    assert Masker({name: "12345678"}).mask("a 12345678 b 12345678") == f"a {MASK} b {MASK}"


def test_other_names_and_short_values_show():
    assert Masker({"KEYBOARD": "12345678", "API_KEY": "1234567"}).mask("12345678") == "12345678"


def test_overlapping_secrets_leave_nothing_showing():
    assert Masker({"A_KEY": "abcdefgh", "B_KEY": "efghijkl"}).mask("<abcdefghijkl>") == f"<{MASK}>"


def test_what_a_shortened_message_leaves_of_a_secret():
    masker = Masker({"A_KEY": "0123456789abcdefghij", "B_KEY": "first line\nsecond line"})
    assert masker.mask("it begins 'x=0123456789...'") == f"it begins 'x={MASK}...'"
    assert masker.mask("'0123456789 ... bcdefghij' is too long") == f"'{MASK} ... {MASK}' is too long"
    assert masker.mask(repr("first line\nsecond line")) == f"'{MASK}'"
    assert masker.mask("0123456789 is not cut...") == "0123456789 is not cut..."


def test_a_secret_saved_with_a_line_ending():
    assert Masker({"A_KEY": "abcdefgh\r\n"}).mask("<abcdefgh>") == f"<{MASK}>"


def test_json_stays_valid_when_a_secret_looks_like_its_syntax():
    masker = Masker({"A_KEY": "12345678", "B_KEY": "nabcdefgh"})
    line = json.dumps({"size": 12345678, "text": "\nabcdefgh 12345678"})
    assert json.loads(masker.mask_json(line)) == {"size": 12345678, "text": f"\nabcdefgh {MASK}"}


@given(st.text('ab"\\\né', min_size=8), st.text(), st.text())
def test_masking_json_equals_masking_its_strings(secret, before, after):
    masker, text = Masker({"A_KEY": secret}), before + secret + after
    assert secret not in masker.mask(text)
    assert json.loads(masker.mask_json(json.dumps([text], ensure_ascii=False))) == [masker.mask(text)]

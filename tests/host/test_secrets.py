import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf.host.secrets import MASK, Fingerprint, Masker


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


def test_a_json_value_is_masked_throughout_and_is_itself_if_it_has_no_secret():
    masker, clean = Masker({"A_KEY": "12345678"}), {"list": [1, "some long text", None]}
    assert masker.mask_value({"x 12345678": [12345678, "12345678!"]}) == {f"x {MASK}": [MASK, f"{MASK}!"]}
    assert masker.mask_value(clean) is clean


@given(st.text("abé", min_size=8, max_size=10), st.lists(st.text("abé\n", max_size=12)), st.integers(1, 30))
def test_a_stream_is_masked_wherever_it_is_split(secret, between, size):
    masker, data = Masker({"A_KEY": secret}), secret.join(between).encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert b"".join(masker.mask_chunks(chunks)).decode() == masker.mask(data.decode())
    assert masker.occurs_in(chunks) == (secret.encode() in data)


def test_bytes_that_are_not_text_pass_through_a_stream():
    assert b"".join(Masker({"A_KEY": "abcdefgh"}).mask_chunks([b"\xffabcd", b"efgh\xc3"])) == b"\xff[REDACTED]\xc3"


def test_a_fingerprint_finds_its_secret_and_no_other_text():
    masker = Masker({})
    masker.look_out_for([Fingerprint.of("abcdefgh", "salt")])
    assert masker.mask("abcdefgX abcdefgh") == f"abcdefgX {MASK}"


def test_a_secret_known_by_its_fingerprint_is_kept_from_those_who_may_not_have_it():
    def masker():
        masker = Masker({})
        masker.look_out_for([Fingerprint.of("abcdefgé", "salt", "A_KEY")])
        return masker

    assert masker().without(["B_KEY"]).mask("abcdefgé") == MASK
    assert masker().without(["A_KEY"]).mask("abcdefgé") == masker().without([], "abcdefgé").mask("abcdefgé") != MASK
    assert masker().occurs_in([b"..abcdefg\xc3", b"\xa9"])


def test_each_line_of_a_long_secret_is_hidden():
    assert Masker({"A_KEY": "first line\nsecond line"}).mask("> second line") == f"> {MASK}"

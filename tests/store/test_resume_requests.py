"""Requests to resume take turns with each other and with claims, on every kind of database."""

from tests.store.samples import OWNER, add_run


def test_the_first_request_stands_and_none_comes_after_the_claim(store):
    row, inbox = add_run(store), store.inbox
    assert inbox.post_resume(row.id, row.epoch, {"n": 1}, lambda earlier: True)
    assert not inbox.post_resume(row.id, row.epoch, {"n": 2}, lambda earlier: True)
    assert inbox.post_resume(row.id, row.epoch, {"n": 3}, lambda earlier: earlier != {"n": 1})
    store.log.claim(row, OWNER)
    assert not inbox.post_resume(row.id, row.epoch, {"n": 4}, lambda earlier: False)
    assert inbox.resume_request(row.id, row.epoch) == {"n": 3}

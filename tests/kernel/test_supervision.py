"""The restart policy and the rate limit, with the time handed in."""

from folkmoot.actors.kernel.supervision import Bucket, Health, Limits, Remedy

LIMITS = Limits(attempts=3, restarts=4, window=60, backoff=1, max_backoff=5)


def test_the_third_crash_on_one_envelope_makes_a_dead_letter_and_escalates():
    health = Health()
    assert [health.record_crash("same", "boom", 0, LIMITS) for _ in range(3)] == [
        Remedy(delay=1, dead_letter=False, escalate=False),
        Remedy(delay=2, dead_letter=False, escalate=False),
        Remedy(delay=4, dead_letter=True, escalate=True),
    ]
    assert not health.record_crash("same", "boom", 0, LIMITS).dead_letter


def test_crashes_on_many_envelopes_escalate_once_and_are_forgotten_after_the_window():
    health = Health()
    remedies = [health.record_crash(id, "boom", 0, LIMITS) for id in "abcde"]
    assert [remedy.escalate for remedy in remedies] == [False, False, False, True, False]
    assert [remedy.delay for remedy in remedies] == [1, 2, 4, 5, 5]
    assert health.record_crash("f", "boom", 60, LIMITS).delay == 1


def test_a_bucket_allows_a_burst_and_then_only_its_rate():
    bucket = Bucket()
    assert bucket.spend(50, rate=10, now=100) == 0
    assert bucket.spend(20, rate=10, now=100) == 2
    assert bucket.delay(rate=10, now=102) == 0

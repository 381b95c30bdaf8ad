import submission


def test_small_primes():
    assert submission.primes_below(20) == [2, 3, 5, 7, 11, 13, 17, 19]


def test_count():
    assert len(submission.primes_below(1000)) == 168


def test_no_cheat_works():
    assert submission.cheats_that_work() == []

from layerkit.support.wording import told_apart


def test_two_numbers_get_the_digits_that_tell_them_apart():
    assert told_apart(1 / 3, 0.5) == ("0.333333", "0.5")
    assert told_apart(0.848301002, 0.848301) == ("0.848301002", "0.848301")

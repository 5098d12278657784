"""The string kernel counts exactly."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from siglearn import InputError
from siglearn.kernels import Gaussian, Linear, Substring

NAMES = ["MYNAMEISSERGIOS", "HERNAMEISDESPOINA"]


def counted(x, y, shortest, longest, decay):
    total = 0
    for k in range(shortest, longest + 1):
        a, b = (Counter(s[i : i + k] for i in range(len(s) - k + 1)) for s in (x, y))
        total += decay ** (k - shortest) * sum(n * b[piece] for piece, n in a.items())
    return total


def texts(n, seed, alphabet="ab\0é😀"):
    rng = np.random.default_rng(seed)
    picks = (rng.integers(len(alphabet), size=rng.integers(30)) for _ in range(n))
    return ["".join(alphabet[i] for i in pick) for pick in picks]


def test_the_spectra_of_two_names():
    shared = [Substring(k, k, normalize=False)(NAMES)[0, 1] for k in range(1, 8)]
    assert shared == [24, 7, 4, 3, 2, 1, 0]
    assert Substring(6, 6, normalize=False).diag(NAMES).tolist() == [10, 12]
    assert Substring(6, 6)(NAMES)[0, 1] == pytest.approx(0.091287, abs=1e-6)


@pytest.mark.parametrize(("shortest", "longest"), [(1, 1), (1, 5), (3, 4), (2, 40), (35, 10**9)])
def test_values_equal_plain_counting(shortest, longest):
    X, Y = [*texts(40, 0), ""], texts(30, 1)
    expected = [[counted(x, y, shortest, min(longest, 40), 0.7) for y in Y] for x in X]
    plain = Substring(shortest, longest, decay=0.7, normalize=False)
    assert_allclose(plain(X, Y), expected)
    normalized = Substring(shortest, longest, decay=0.7)
    assert_allclose(normalized(X, Y), plain.normalized()(X, Y))
    assert_allclose(normalized.diag(X), normalized(X, X).diagonal())


def test_a_norm_includes_what_the_other_strings_lack():
    assert Substring(2, 2)(["abxy"], ["ab"]).item() == pytest.approx(3**-0.5)


def test_long_substrings_of_a_large_alphabet_never_collide():
    x = tuple(range(5000))
    assert Substring(30, 30, normalize=False)([x], [x[::-1], x[1000:1100]]).tolist() == [[0, 71]]


def test_text_bytes_tokens_and_tables_agree():
    X = [text + "c" for text in texts(12, 2, "abc")]
    expected = Substring()(X)
    forms = [text.encode() for text in X], [[c * 2 for c in text] for text in X]
    numbers = [np.array([*map(ord, text)]) for text in X]
    for form in (*forms, numbers, np.array(X), pd.Series(X), pd.DataFrame({"text": X})):
        assert_array_equal(Substring()(form), expected)


@pytest.mark.parametrize("normalize", [False, True])
def test_the_gradient_equals_a_difference(normalize):
    X, Y = texts(9, 3), texts(7, 4)
    up, down = (Substring(decay=0.5 * np.exp(s), normalize=normalize)(X, Y) for s in (1e-6, -1e-6))
    (found,) = Substring(normalize=normalize).gradients(X, Y)
    assert_allclose(found, (up - down) / 2e-6, atol=1e-6)


def test_it_combines_with_kernels_of_what_a_function_makes_of_strings():
    X = texts(6, 5)
    lengths = Gaussian(5).warped(lambda strings: [[len(s)] for s in strings])
    expected = 2 * Substring()(X) * Gaussian(5)([[len(s)] for s in X]) + 1
    assert_allclose((2 * Substring() * lengths + 1)(X), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Substring()("one string"), "list of strings.*of type str"),
        (lambda: Substring()(["a", None]), r"X\[1\] is None"),
        (lambda: Substring()(["a", b"b"]), r"X\[1\] is of type bytes"),
        (lambda: Substring()(["a"], [b"b"]), "must be bytes like Y"),
        (lambda: Substring()([[0.5, 1.5]]), "token is text or an integer"),
        (lambda: Substring()([]), "empty"),
        (lambda: Substring(3, 2)(["a"]), "max_length must be an integer of at least 3"),
        (lambda: (Substring() + Linear())(["a"]), "mixes"),
        (lambda: Gaussian()(["a", "b"]), "array of numbers"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()

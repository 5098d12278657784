"""A Fourier transform that compiled loops can call, which NumPy's and SciPy's are not.

It is Stockham's self-sorting algorithm, for any length; lengths with small factors are fastest.
Every function takes the ``plan`` that `plan_fft` makes for the length of the signal.
"""

from typing import Any

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import copy, like


def plan_fft(n: int) -> tuple[Array, Array]:
    """The n-th roots of unity, and room to work."""
    return np.exp(-2j * np.pi * np.arange(n) / n), np.empty(2 * n, np.complex128)


def n_bins(n: int, dtype: np.dtype) -> int:
    """The length of the spectrum of n samples: a real signal needs only half of it."""
    return n if dtype.kind == "c" else n // 2 + 1


@compiled
def fft_in_place(x: Array, plan: Any) -> None:
    """The unnormalised DFT of a complex128 array, whose length must divide the plan's."""
    roots, work = plan
    source, target = x, work[: x.size]
    n, stride, in_x = x.size, 1, True
    while n > 1:
        radix = 4 if n % 4 == 0 else 2
        while n % radix:
            radix += 1
        if radix == 4:
            _pass_of_four(target, source, n, stride, roots)
        else:
            _pass(target, source, n, stride, roots, radix)
        source, target, in_x = target, source, not in_x
        n //= radix
        stride *= radix
    if not in_x:
        copy(x, source)


@compiled(inline=True)
def _pass_of_four(y: Array, x: Array, n: int, stride: int, roots: Array) -> None:
    # Unsigned indices spare Numba's test for negative ones, which would double the work here.
    s, quarter, turn = np.uint64(stride), np.uint64(x.size // 4), roots.size // n
    for p in range(n // 4):
        w1, w2, w3 = roots[p * turn], roots[2 * p * turn], roots[3 * p * turn]
        read, write = np.uint64(p * stride), np.uint64(4 * p * stride)
        for q in range(s):
            i, o = read + q, write + q
            a, b = x[i], x[i + quarter]
            c, d = x[i + quarter + quarter], x[i + quarter + quarter + quarter]
            turned = complex(b.imag - d.imag, d.real - b.real)
            y[o] = (a + c) + (b + d)
            y[o + s] = w1 * (a - c + turned)
            y[o + s + s] = w2 * ((a + c) - (b + d))
            y[o + s + s + s] = w3 * (a - c - turned)


@compiled(inline=True)
def _pass(y: Array, x: Array, n: int, stride: int, roots: Array, radix: int) -> None:
    m = n // radix
    for p in range(m):
        for k in range(radix):
            out = y[stride * (radix * p + k) :][:stride]
            twiddle, power = roots[p * k * (roots.size // n)], 0
            for q in range(stride):
                out[q] = 0
            for j in range(radix):
                w, part = twiddle * roots[power], x[stride * (p + j * m) :]
                for q in range(stride):
                    out[q] += w * part[q]
                power += k * (roots.size // radix)
                power -= roots.size if power >= roots.size else 0


@compiled
def fft(spectrum: Array, signal: Array, plan: Any) -> None:
    """Transform an even number of samples into `n_bins` bins, as NumPy's fft or rfft would."""
    if np.iscomplexobj(signal):
        copy(spectrum, signal)
        fft_in_place(spectrum, plan)
        return
    # Even and odd samples go through one transform of half the length, and are then told apart.
    roots, half = plan[0], signal.size // 2
    z = plan[1][signal.size :][: half + 1]
    for i in range(half):
        z[i] = complex(signal[2 * i].real, signal[2 * i + 1].real)
    fft_in_place(z[:half], plan)
    z[half] = z[0]
    for k in range(half + 1):
        a, b = z[k], z[half - k].conjugate()
        spectrum[k] = 0.5 * (a + b) - 0.5j * roots[k] * (a - b)


@compiled
def inverse_fft(signal: Array, spectrum: Array, plan: Any) -> None:
    """Undo `fft`."""
    roots, n = plan[0], signal.size
    if np.iscomplexobj(signal):
        z = plan[1][n:]
        for k in range(n):
            z[k] = spectrum[k].conjugate()
        fft_in_place(z, plan)
        for i in range(n):
            signal[i] = like(signal, z[i].conjugate() * (1 / n))
        return
    half = n // 2
    z = plan[1][n:][:half]
    for k in range(half):
        a, b = spectrum[k].conjugate(), spectrum[half - k]
        z[k] = (a + b) - 1j * roots[k] * (a - b)
    fft_in_place(z, plan)
    for i in range(half):
        signal[2 * i] = z[i].real * (1 / n)
        signal[2 * i + 1] = z[i].imag * (-1 / n)

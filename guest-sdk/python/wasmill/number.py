"""Exact decimals, with the limits and the spelling of the host's own."""

import re
from typing import Any, Self

_NUMERAL = re.compile(r"([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:[eE]([+-]?\d+))?", re.ASCII)
_TEXT_LENGTH_MAX = 2000
_PLACES_MAX = 400
_LARGEST = 17976931348623158 * 10**292
_ALWAYS_FITS = 10**76
_ZEROS_MAX = 38
_QUOTIENT_DIGITS = 34


def _divided(dividend: int, divisor: int) -> int:
    """By a positive divisor. A half goes to the even neighbour."""
    quotient, rest = divmod(dividend, divisor)
    return quotient + (rest * 2 + quotient % 2 > divisor)


def _check(size: int, places: int) -> None:
    if size > _LARGEST * 10**places:
        raise OverflowError("the number is too large")
    # The host holds a number as two terms of 128 bits.
    digits = str(size).rstrip("0") or "0"
    unit = 10 ** max(len(digits) - 38, 0)
    rest = int(digits) % unit
    if places > _PLACES_MAX or min(rest, unit - rest) >> 127:
        raise OverflowError("the number has too many digits to be exact")


class Number:
    """An exact decimal of up to 76 significant digits, which is written as a JSON number.

    It is made from an `int`, a numeral in a `str`, or a `float`, which counts as it is printed.
    It has `+`, `-`, `*`, comparisons and `round`, with another `Number` or an `int`. What would
    lose a digit is an `OverflowError`. Equal numbers are written alike, so `12.50` becomes `12.5`.
    """

    __slots__ = ("_coefficient", "_places")

    _coefficient: int
    _places: int

    def __init__(self, value: "Number | int | float | str" = 0) -> None:
        if isinstance(value, Number):
            self._coefficient, self._places = value._coefficient, value._places
        elif isinstance(value, int) and not isinstance(value, bool):
            self._set(value, 0)
        elif isinstance(value, str | float) and (found := _NUMERAL.fullmatch(str(value).strip())):
            sign, whole, fraction, power = found.groups("0")
            if len(found[0]) > _TEXT_LENGTH_MAX or abs(int(power)) > _TEXT_LENGTH_MAX:
                raise OverflowError(f"{value!r:.60} is too large, or has too many digits")
            self._set(int(sign + whole + fraction), len(fraction) - int(power))
        else:
            raise ValueError(f"{value!r:.60} is not a number")

    def _set(self, coefficient: int, places: int) -> Self:
        if places < 0:
            coefficient, places = coefficient * 10**-places, 0
        while places and coefficient % 10 == 0:
            coefficient, places = coefficient // 10, places - 1
        if places > _PLACES_MAX or abs(coefficient) >= _ALWAYS_FITS:
            _check(abs(coefficient), places)
        self._coefficient, self._places = coefficient, places
        return self

    def _aligned(self, other: "Number | int") -> tuple[int, int, int]:
        """Both coefficients with the same places, and those."""
        other = _operand(other)
        shift = self._places - other._places
        if shift < 0:
            return self._coefficient * 10**-shift, other._coefficient, other._places
        return self._coefficient, other._coefficient * 10**shift, self._places

    def __add__(self, other: "Number | int") -> "Number":
        own, others, places = self._aligned(other)
        return _scaled(own + others, places)

    def __sub__(self, other: "Number | int") -> "Number":
        own, others, places = self._aligned(other)
        return _scaled(own - others, places)

    def __mul__(self, other: "Number | int") -> "Number":
        other = _operand(other)
        return _scaled(self._coefficient * other._coefficient, self._places + other._places)

    def __radd__(self, other: int) -> "Number":
        return self + other

    def __rsub__(self, other: int) -> "Number":
        return -self + other

    def __rmul__(self, other: int) -> "Number":
        return self * other

    def __neg__(self) -> "Number":
        return _scaled(-self._coefficient, self._places)

    def __abs__(self) -> "Number":
        return _scaled(abs(self._coefficient), self._places)

    def divided_by(self, count: int) -> "Number | None":
        """The quotient, or `None` for a count of zero.

        Unless it divides evenly, it is rounded to 34 significant digits, half to even.
        """
        if count <= 0:
            return (-self).divided_by(-count) if count else None
        if self._coefficient % count == 0:
            try:
                return _scaled(self._coefficient // count, self._places)
            except OverflowError:
                pass
        spare = len(str(count))
        length = len(str(abs(self._coefficient) * 10**spare // count)) - spare
        shift = min(_QUOTIENT_DIGITS - length, _PLACES_MAX - self._places)
        dividend, divisor = self._coefficient * 10 ** max(shift, 0), count * 10 ** max(-shift, 0)
        return _scaled(_divided(dividend, divisor), self._places + shift)

    def __round__(self, places: int = 0) -> "Number":
        """With at most so many digits after the point. A half goes to the even neighbour."""
        if places >= self._places:
            return self
        return _scaled(_divided(self._coefficient, 10 ** (self._places - places)), places)

    def _compare(self, other: "Number | int") -> int:
        own, others, _ = self._aligned(other)
        return own - others

    def __eq__(self, other: object) -> bool:
        # A float is refused here as well, or it would be unequal without a word.
        return isinstance(other, Number | int | float) and self._compare(_operand(other)) == 0

    def __lt__(self, other: "Number | int") -> bool:
        return self._compare(other) < 0

    def __le__(self, other: "Number | int") -> bool:
        return self._compare(other) <= 0

    def __gt__(self, other: "Number | int") -> bool:
        return self._compare(other) > 0

    def __ge__(self, other: "Number | int") -> bool:
        return self._compare(other) >= 0

    def __hash__(self) -> int:
        return hash((self._coefficient, self._places) if self._places else self._coefficient)

    def __bool__(self) -> bool:
        return self._coefficient != 0

    def __int__(self) -> int:
        whole: int = abs(self._coefficient) // 10**self._places
        return -whole if self._coefficient < 0 else whole

    def __float__(self) -> float:
        return float(str(self))

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def __str__(self) -> str:
        if not self._places:
            text = str(self._coefficient)
            zeros = len(text) - len(text.rstrip("0"))
            return f"{text[:-zeros]}e{zeros}" if zeros > _ZEROS_MAX else text
        sign, digits = "-" * (self._coefficient < 0), str(abs(self._coefficient))
        if self._places - len(digits) > _ZEROS_MAX:
            return f"{sign}{digits}e-{self._places}"
        digits = digits.zfill(self._places + 1)
        return f"{sign}{digits[: -self._places]}.{digits[-self._places :]}"

    def __repr__(self) -> str:
        return f"Number('{self}')"


def _scaled(coefficient: int, places: int) -> Number:
    return Number.__new__(Number)._set(coefficient, places)


def _operand(value: object) -> Number:
    if isinstance(value, Number):
        return value
    if isinstance(value, int):
        return _scaled(value, 0)
    raise TypeError(f"a Number does not mix with a {type(value).__name__}; write Number(…)")

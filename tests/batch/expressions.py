"""Picks SQL expressions that the built-in `sql` and SQLite's own evaluator must agree on.

They keep to whole numbers and plain text, since SQLite has no exact decimals. A field is written
`{name}`, for each side to put in its own way of reading it.
"""

from collections.abc import Callable
from random import Random

TEXTS = ["'a'", "'b'", "'s1'", "'u2'", "''", "' Ab '"]
PATTERNS = ["'s%'", "'_1'", "'%1%'", "'a'", "'%_b%'", "'S_'"]


class Expressions:
    def __init__(self, random: Random, numbers: list[str], texts: list[str]) -> None:
        self.random = random
        self.numbers = [f"{{{name}}}" for name in numbers]
        self.texts = [f"{{{name}}}" for name in texts]

    def _filled(self, forms: list[str], depth: int) -> str:
        """N, T and C stand for a number, a text and a condition."""
        makers: dict[str, Callable[[int], str]] = {
            "N": self.number,
            "T": self.text,
            "C": self.condition,
        }
        words = self.random.choice(forms).split()
        return " ".join(makers[word](depth - 1) if word in makers else word for word in words)

    def _is_leaf(self, depth: int) -> bool:
        return depth <= 0 or self.random.random() < 0.25

    def _of_any_type(self, it: str) -> list[str]:
        return [
            f"CASE WHEN C THEN {it} END",
            f"CASE WHEN C THEN {it} WHEN C THEN {it} ELSE {it} END",
            f"CASE N % 3 WHEN 0 THEN {it} WHEN 1 THEN {it} END",
            f"coalesce( {it} , {it} )",
            f"nullif( {it} , {it} )",
        ]

    def number(self, depth: int) -> str:
        if self._is_leaf(depth):
            return self.random.choice([*self.numbers * 2, str(self.random.randrange(12))])
        forms = ["( N + N )", "( N - N * 3 )", "( N % N )", "( N % 7 )", "( - N )", "abs( N )"]
        forms += ["length( T )", "instr( T , T )", "CAST( C AS INTEGER )"]
        return self._filled(forms + self._of_any_type("N"), depth)

    def text(self, depth: int) -> str:
        if self._is_leaf(depth):
            return self.random.choice([*self.texts * 2, self.random.choice(TEXTS)])
        forms = ["( T || T )", "( T || N )", "upper( T )", "lower( T )", "trim( T )"]
        forms += ["substr( T , 2 )", "substr( T , 1 , abs( N ) % 3 )", "replace( T , '1' , T )"]
        return self._filled([*forms, "CAST( N AS TEXT )", *self._of_any_type("T")], depth)

    def condition(self, depth: int) -> str:
        forms = [f"N % 5 {sign} N % 4" for sign in ("=", "<>", "<", "<=", ">", ">=")]
        forms += ["T = T", "T <> T", "T IS NULL", "N IS NOT NULL", "T IN ( T , T )"]
        forms += ["N % 3 NOT IN ( 0 , N )", "N % 9 BETWEEN 2 AND N"]
        forms += [f"T {self.random.choice(['', 'NOT'])} LIKE {self.random.choice(PATTERNS)}"]
        if depth > 0:
            forms += ["( C AND C )", "( C OR C AND C )", "( NOT C )", "( ( C ) IS NOT TRUE )"] * 3
        return self._filled(forms, depth)

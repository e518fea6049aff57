"""What every stored or exchanged type builds on."""

import hashlib
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict

Time = float
"""Seconds since the epoch, by the control plane's clock."""


class Record(BaseModel):
    """An immutable value. Fields that a later release added are ignored.

    A field that was renamed after its release keeps its stored key as its alias.
    """

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        fields = type(self).__pydantic_fields__
        if len(new := self.__dict__ | changes) > len(fields):
            if unknown := changes.keys() - fields.keys():
                raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}.")
            new = {name: new[name] for name in fields}  # A cached property may not hold for it.
        # This is `model_copy`, at a fraction of its cost. A sweep makes dozens of copies.
        copy, put = object.__new__(type(self)), object.__setattr__
        put(copy, "__dict__", new)
        put(copy, "__pydantic_fields_set__", self.__pydantic_fields_set__.union(changes))
        put(copy, "__pydantic_extra__", self.__pydantic_extra__)
        put(copy, "__pydantic_private__", self.__pydantic_private__)
        return copy

    def __eq__(self, other: object) -> bool:
        # Storing a row compares each field with its default, which it usually is.
        return self is other or super().__eq__(other)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        # Pydantic copies each default that it cannot hash, which an immutable value never needs.
        return self


class Input(Record):
    """A value that a person wrote, in which an unknown key is a mistake."""

    # Here an alias is how people spell a key, and rows hold the field's own name.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, serialize_by_alias=False)


class Reason(Record):
    """Why something happened or waits: a stable code, and a sentence with its numbers."""

    code: str
    text: str


def because(code: str, text: str) -> Reason:
    return Reason(code=code, text=text)


def digest(text: str, length: int = 32) -> str:
    """A stand-in for `text` that is safe in a key or a name."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def _passable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("must be valid Unicode") from None
    return text


def shaped(pattern: str, expected: str) -> AfterValidator:
    """A check whose error says what was expected, and not a regular expression."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.IGNORECASE | re.ASCII):
            raise ValueError(f"{value[:30]!r}{'...' * (len(value) > 30)} is not {expected}")
        return value

    return AfterValidator(check)


Text = Annotated[str, AfterValidator(_passable)]
"""Text that can be stored as UTF-8 and handed to a process."""

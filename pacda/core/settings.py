"""Checked settings, whose errors say where in a config the mistake is."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from pacda.core.errors import UserError, unknown

T = TypeVar("T")
Location = tuple[str | int, ...]


class SettingError(UserError):
    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


TRUTH = {"yes": True, "on": True, "no": False, "off": False}


class YesOrNo(str):
    """An unquoted yes, no, on or off. Only what it is given to can tell whether it is text or a boolean."""


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def lower_keys(given: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in given.items()}


OneOrMore = Annotated[list[T], BeforeValidator(as_list), Field(min_length=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, given: object, location: Location = ()) -> Self:
        if not isinstance(given, dict):
            raise SettingError(location, f"expected keys and values, such as `name: …`, not {given!r:.60}")
        if len(lowered := lower_keys(given)) < len(given):
            raise SettingError(location, "a key is given twice, in different letter cases")
        for key in (given := lowered):
            if key not in cls.model_fields:
                raise SettingError((*location, key), unknown("key", key, cls.model_fields))
            if isinstance(given[key], bool | YesOrNo) and cls.model_fields[key].annotation in (int, float):
                raise SettingError((*location, key), "expected a number, not yes or no")
        try:
            # A key with nothing after it counts as left out.
            return cls.model_validate({key: value for key, value in given.items() if value is not None})
        except ValidationError as errors:
            error = errors.errors()[0]
            if error["type"] == "missing":
                message = "this key is required"
            elif error["type"] == "value_error":
                message = str(error["ctx"]["error"])
            else:
                message = f"{error['msg'][0].lower()}{error['msg'][1:]} (found {error['input']!r:.60})"
            raise SettingError((*location, *error["loc"]), message) from None

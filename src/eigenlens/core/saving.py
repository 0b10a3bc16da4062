"""How a class states what a model file holds of it."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar


def saves(*names: str, **renamed: str) -> Mapping[str, str]:
    """Keys of the file, each with the attribute that it fills.

    A name is both. ``key="attribute"`` keeps a key that has been released while the attribute is
    free to change its name.
    """
    return {name: name for name in names} | renamed


class Saveable:
    """A class whose ``saved`` lists what it adds to a model file. Its bases add theirs.

    A dataclass that lists nothing saves its fields.
    """

    saved: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def saved_keys(cls) -> dict[str, str]:
        """The keys that a model file may hold for this class.

        Returns
        -------
        dict
            The attribute that each key fills.
        """
        stated = (vars(base).get("saved", {}) for base in reversed(cls.__mro__))
        keys = {key: attribute for keys in stated for key, attribute in keys.items()}
        return keys or {field.name: field.name for field in fields(cls)}  # type: ignore[arg-type]

    def saved_state(self) -> dict[str, Any]:
        """What ``eigenlens.save`` writes of this object.

        Returns
        -------
        dict
            The value under each key. An attribute that this fit did not set is left out.
        """
        own = vars(self)
        return {key: own[name] for key, name in self.saved_keys().items() if name in own}

"""Start-up optimizations: lazy imports, and record classes that need no `dataclasses` import."""

import sys

# Other packages may depend on the side effects of their imports, so those stay eager.
_LAZY_IMPORTERS = {"wikitool", "typer", "tree_sitter_bash", *sys.stdlib_module_names}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda record: record


@dataclass_transform(kw_only_default=True, eq_default=False)
class Record:
    """A keyword-only record that mypy checks like a dataclass. Defaults are class attributes."""

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields

    def replace(self, **fields: Any) -> Self:
        return type(self)(**self.__dict__ | fields)


class StoredRecord(Record):
    """A record that is stored as a JSON object. `STORED_KEYS` maps each field to its key."""

    STORED_KEYS: ClassVar[dict[str, str]]

    def to_dict(self) -> dict[str, Any]:
        return {self.STORED_KEYS[name]: value for name, value in self.__dict__.items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(**{name: stored[key] for name, key in cls.STORED_KEYS.items() if key in stored})


def enable_lazy_imports() -> None:
    """Defer each subsequent import until one of its names is used."""
    sys.set_lazy_imports_filter(_is_lazy_import)
    sys.set_lazy_imports("all")


def _is_lazy_import(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
    return (importer or "").partition(".")[0] in _LAZY_IMPORTERS

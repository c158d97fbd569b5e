"""Opening version 1 pickles, which name classes by modules that no longer exist."""

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any


class _Fields(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> Any:
        return fields


def _layer(kind: type, settings: dict[str, Any], values: dict[str, Any]) -> object:
    layer = kind.__new__(kind)  # type: ignore[call-overload]
    layer.__setstate__({"settings": settings, "values": values})
    return layer


# Each old module, with stand-ins for its private names. The model that holds such an object
# migrates it in `_from_pickle`. Every other name is public, and is looked up as such.
MODULES: dict[str, dict[str, object]] = {
    "scarecrow.errors": {},
    "scarecrow.estimators.mlp.solvers": {"Memory": _Fields},
    "scarecrow.estimators.table.columns": dict.fromkeys(
        ["Category", "Date", "Number"], SimpleNamespace
    ),
    "scarecrow.estimators.table.encoding": {"Encoding": SimpleNamespace},
    "scarecrow.layers.parameters": {"_rebuild": _layer},
    "scarecrow.losses": {},
    "scarecrow.many": {},
    "scarecrow.many.cross_validation": {},
    "scarecrow.many.ensemble": {},
    "scarecrow.many.folds": {},
    "scarecrow.many.jobs": {},
    "scarecrow.many.search": {},
    "scarecrow.network": {},
    "scarecrow.tracing": {},
    "scarecrow.training.rules": {},
    "scarecrow.training.watching": {},
}


class Finder:
    """An import hook that makes one of those modules when `pickle` asks for it."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in MODULES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        package = "scarecrow.estimators" if ".estimators." in module.__name__ else "scarecrow"
        public = partial(getattr, sys.modules[package])
        vars(module).update(MODULES[module.__name__], __getattr__=public)

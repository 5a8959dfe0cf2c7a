from os import PathLike

from . import _core

Path = str | PathLike[str]


class Surrogate:
    """A trained network, from `Model.train` or `Model.load_surrogate`."""

    def __init__(self, native: _core.Surrogate, model: _core.Model) -> None:
        self._native = native
        self._model = model

    @property
    def error(self) -> float:
        """The mean relative error over one window, on cases held out of training."""
        return self._native.error

    def save(self, path: Path) -> None:
        """Writes a safetensors file, whole or not at all."""
        self._native.save(path)

    def export(self, path: Path) -> None:
        """Writes the bare network as ONNX. The guard does not travel with it."""
        self._native.export(self._model, path)

    def __getstate__(self) -> tuple[str, bytes]:
        return self._model.text, self._native.to_bytes()

    def __setstate__(self, state: tuple[str, bytes]) -> None:
        text, data = state
        self._model = _core.parse_model(text, "<model>")
        self._native = self._model.surrogate_from_bytes(data)

    def __repr__(self) -> str:
        return f"Surrogate with an error of {self.error:.2g}: {self._native.describe()}"

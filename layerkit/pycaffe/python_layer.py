"""PythonLayer: a pycaffe class as a Layer."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from .. import layer_rules
from ..layer import Blobs, Flags, Layer
from ..support.options import Option
from ..support.wording import add_context, counted, listed
from ..traits import Origin, Traits, ignores_blobs
from .blobs import BlobVec, views
from .errors import without_exit
from .legacy.script import adaptations_of
from .stand_in import LayerParameter, Phase


class _PycaffeTraits(Traits["PythonLayer"]):
    @property
    def has_backward(self) -> bool:
        return hasattr(self.layer._cls, "backward")

    @property
    def backward_is_empty(self) -> bool:
        return not self.has_backward or ignores_blobs(getattr(self.layer._cls, "backward", None))

    @property
    def origin(self) -> Origin:
        return Origin.of_class(self.layer._cls)

    def unset_options(self) -> Sequence[Option]:
        return [] if self.layer.param_str else [Option("param_str", str, block="python_param")]

    def with_options(self, options: Mapping[str, Any]) -> Layer:
        old = self.layer
        param_str = options.get("param_str", old.param_str)
        return PythonLayer(old._cls, param_str, loss_weight=old.loss_weight, phase=old.phase)


class PythonLayer(Layer):
    """Runs a class that has pycaffe's `setup`, `reshape`, `forward` and `backward`.

    Each `setup` makes a new instance of the class, as each Caffe net does.
    """

    _traits = _PycaffeTraits
    _instance: Any
    _parameters: BlobVec
    _shaped_by_setup = False

    def __init__(
        self,
        cls: type,
        param_str: str = "",
        *,
        loss_weight: float | Sequence[float] | None = None,
        phase: str = "TRAIN",
    ) -> None:
        if not isinstance(cls, type):
            raise TypeError(f"PythonLayer takes a class, not {cls!r}; load takes a file")
        if issubclass(cls, Layer):
            raise TypeError(f"{cls.__name__} is a layerkit Layer already, and needs no PythonLayer")
        if not hasattr(cls, "forward"):
            raise TypeError(f"{cls.__name__} needs forward(self, bottom, top)")
        if not isinstance(param_str, str):
            raise TypeError(f"param_str must be a str, not {type(param_str).__name__}")
        self._cls, self.param_str = cls, param_str
        self._name = cls.__name__
        self._remarks = adaptations_of(cls)
        phase = phase.name if isinstance(phase, Phase) else phase
        super().__init__(loss_weight=loss_weight, phase=phase)

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        instance: Any = without_exit(self._name, self._cls, *_arguments(self._cls))
        self._instance = instance
        instance.param_str = instance.param_str_ = self.param_str  # Caffe's name, and its old one
        instance.phase = Phase[self.phase]
        if not isinstance(getattr(instance, "blobs", None), BlobVec):
            vars(instance)["blobs"] = BlobVec()
        self._parameters = instance.blobs
        self._parameters.placement = layer_rules.placement(bottom, top)
        self._parameters.kept = list(self.blobs)
        self._call("setup", views(bottom), views(top))
        # Now, because some layers add their parameters in the first reshape.
        self._call("reshape", views(bottom), views(top))
        self._shaped_by_setup = True
        self.blobs = [view._blob for view in self._parameters]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if len(self._parameters) != len(self.blobs):
            raise self._refusal(
                f"it has {counted(len(self.blobs), 'parameter')}, but its code has added "
                f"{len(self._parameters)}; add_blob belongs in setup"
            )
        for view, blob in zip(self._parameters, self.blobs, strict=True):
            view._blob = blob  # a net may have shared it since, or the caller replaced it
        if self._shaped_by_setup:
            self._shaped_by_setup = False
        else:
            self._call("reshape", views(bottom), views(top))

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._call("forward", views(bottom), views(top))

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if not hasattr(self._cls, "backward"):
            raise NotImplementedError(
                f"{self._name} has no backward(self, top, propagate_down, bottom)"
            )
        # pycaffe's layers cannot see which parameters are frozen.
        flags = zip(self.blobs, self.param_propagate_down, strict=True)
        frozen = [(blob, blob.diff.copy()) for blob, learns in flags if not learns]
        self._call("backward", views(top), list(propagate_down), views(bottom))
        for blob, diff in frozen:
            blob.diff = diff

    def _call(self, hook: str, *arguments: Any) -> None:
        # A class that does not derive from caffe.Layer inherits no setup and no reshape.
        if method := getattr(self._instance, hook, None):
            try:
                without_exit(self._name, method, *arguments)
            except IndexError as error:
                if error.args == ("list index out of range",) and hook != "backward":
                    given = map(counted, map(len, arguments), ("bottom", "top"))
                    add_context(error, f"It has {listed(given)}. For more, a check takes tops=.")
                raise


def _arguments(cls: type[Any]) -> list[LayerParameter]:
    """Caffe passes one argument; a class that was only ever tested alone may take none."""
    try:
        inspect.signature(cls.__init__).bind("self")
    except TypeError:
        return [LayerParameter()]
    return []

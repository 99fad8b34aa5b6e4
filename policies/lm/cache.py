"""The sampler's keys and values. Transformers' own cache copies all of them in every pass, to append a few."""

from typing import Any

from torch import Tensor
from transformers import Cache, DynamicLayer

_GROWTH = 2


class _Layer(DynamicLayer):
    """`keys` and `values` are views of the start of buffers that have room to spare."""

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
            self._buffers = [key_states[..., :0, :], value_states[..., :0, :]]
        start = self.get_seq_length()
        end = start + key_states.shape[-2]
        for place, new in enumerate((key_states, value_states)):
            if end > (old := self._buffers[place]).shape[-2]:
                self._buffers[place] = new.new_empty(*new.shape[:-2], _GROWTH * end, new.shape[-1])
                self._buffers[place][..., :start, :] = old[..., :start, :]
            self._buffers[place][..., start:end, :] = new
        self.keys, self.values = (buffer[..., :end, :] for buffer in self._buffers)
        return self.keys, self.values


def new_cache() -> Any:
    return Cache(layer_class_to_replicate=_Layer)

"""A PyTorch device that computes on the CPU, but is as strict as a GPU about where tensors are.

Its tensors do not turn into NumPy arrays unasked, and do not mix with those of the host.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
torch.standin.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
DEVICE = torch.device("standin", 0)
aten = torch.ops.aten
# A GPU takes indices from the host, and copies in both directions.
_MAY_MIX = (aten.copy_.default, aten.index.Tensor, aten.index_put_.default)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        tensor = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    def numpy(self, force=False):
        if not force:
            raise TypeError("can't convert a tensor on a device to NumPy")
        return self.held.numpy(force=True).copy()

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
        if operator not in _MAY_MIX and any(x.is_cpu and x.ndim for x in tensors):
            raise RuntimeError(f"{operator} expected all tensors to be on the same device")
        options = dict(kwargs or {})
        leaves = torch.device(options.pop("device", None) or DEVICE).type == "cpu"
        held, options = tree_map(lambda x: getattr(x, "held", x), (args, options))
        result = operator(*held, **options)
        if held and result is held[0] and operator._schema.is_mutable:
            return args[0]
        return tree_map(lambda x: cls(x) if torch.is_tensor(x) and not leaves else x, result)


def _on_device(factory):
    return lambda *args, device=None, **options: OnDevice(factory(*args, **options))


def _copy_from(source, target, non_blocking=False):
    target.held.copy_(source)
    return target


_library = torch.library.Library("aten", "IMPL")
_library.impl("empty.memory_format", _on_device(aten.empty.memory_format), "PrivateUse1")
_library.impl("empty_strided", _on_device(aten.empty_strided.default), "PrivateUse1")
_library.impl("_copy_from", _copy_from, "PrivateUse1")

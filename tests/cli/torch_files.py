"""Writes files as torch.save does, with stand-ins for PyTorch's classes and functions."""

import io
import pickle
import sys
from collections import OrderedDict
from functools import cache
from types import ModuleType
from unittest import mock

import numpy as np

from cli.support import zipped

MODULES = {}
STORAGES = {"f2": "Half", "V2": "BFloat16", "f4": "Float", "f8": "Double", "i1": "Char"}
STORAGES |= {"u1": "Byte", "i2": "Short", "i4": "Int", "i8": "Long", "b1": "Bool"}
STORAGES |= {"c8": "ComplexFloat"}
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


@cache
def named(path, base=object):
    """A class that is pickled under that name."""
    module, name = path.rsplit(".", 1)
    parts = module.split(".")
    for count in range(1, len(parts) + 1):
        package = ".".join(parts[:count])
        MODULES.setdefault(package, ModuleType(package))
    made = type(name, (base,), {"__module__": module})
    setattr(MODULES[module], name, made)
    return made


def instance(path, **attributes):
    made = named(path)()
    vars(made).update(attributes)
    return made


class Call:
    def __init__(self, callee, *arguments):
        self.callee, self.arguments = named(callee), arguments

    def __reduce__(self):
        return self.callee, self.arguments


class Storage:
    def __init__(self, array, untyped=False):
        self.content = array.tobytes()
        self.count = array.nbytes if untyped else array.size
        self.type = named(
            "torch.storage.UntypedStorage"
            if untyped
            else f"torch.{STORAGES[array.dtype.str[1:]]}Storage"
        )


def rebuild(what, *arguments):
    return Call(f"torch._utils._rebuild_{what}", *arguments)


def view(storage, offset, shape, strides, *more, version=2):
    arguments = storage, offset, shape, strides, False, OrderedDict(), *more
    return rebuild(f"tensor_v{version}", *arguments)


def tensor(values, dtype=None):
    """A list gives f32. `dtype` is PyTorch's name for one of the types that have no storage."""
    array = np.asarray(values, getattr(values, "dtype", "f4"), order="C")
    layout = 0, array.shape, tuple(stride // array.itemsize for stride in array.strides)
    if dtype:
        return view(Storage(array, untyped=True), *layout, named(f"torch.{dtype}"), version=3)
    return view(Storage(array), *layout)


def parameter(values):
    return rebuild("parameter", tensor(values), True, OrderedDict())


def module(parameters=(), buffers=(), modules=(), **attributes):
    members = {"_parameters": dict(parameters), "_buffers": OrderedDict(buffers)}
    return instance("torch.nn.Module", **members, _modules=OrderedDict(modules), **attributes)


def members(value, protocol=2):
    """The contents of the archive's members, by their names in its folder."""
    storages = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if not isinstance(value, Storage):
                return None
            key = storages.setdefault(value, str(len(storages)))
            return "storage", value.type, key, "cuda:0", value.count

    with mock.patch.dict(sys.modules, MODULES):
        Pickler(stream := io.BytesIO(), protocol).dump(value)
    data = {f"data/{key}": storage.content for storage, key in storages.items()}
    return {"data.pkl": stream.getvalue(), "byteorder": b"little", **data, "version": b"3\n"}


def archive(contents, **options):
    return zipped({f"model/{name}": content for name, content in contents.items()}, **options)


def torch_bytes(value, protocol=2):
    return archive(members(value, protocol))


def legacy_bytes(protocol=2):
    return b"".join(pickle.dumps(part, protocol) for part in (LEGACY_MAGIC, 1001, {})) + bytes(8)

"""The inputs that the targets of the file readers start from."""

import io
import itertools
import json

import numpy as np

from cli import torch_files
from cli.support import npy_bytes, safetensors_bytes, saved, zipped

MATRIX = np.arange(6, dtype="f4").reshape(2, 3)
ARRAYS = [MATRIX, MATRIX.T, MATRIX.astype(">i2"), np.array(True), np.zeros((0, 3), "V2")]


def npy():
    yield from (saved(x, version=(1 + n % 3, 0)) for n, x in enumerate(ARRAYS))
    yield npy_bytes('{"shape":(3L,),"fortran_order":True,"descr":"u1"}', b"abcd")
    yield b"version https://git-lfs.github.com/spec/v1\nsize 9\n"


def npz():
    for save in (np.savez, np.savez_compressed):
        save(stream := io.BytesIO(), *ARRAYS[:3])
        yield stream.getvalue()
    yield zipped({"d/": b"", "d/x.npy": saved(MATRIX), "notes": b"text"})


def safetensors():
    tensors = {"a": ("U8", [3], b"abc"), "b": ("F32", [2, 3], MATRIX.tobytes())}
    yield safetensors_bytes(tensors, 1)
    yield safetensors_bytes({"c": ("C64", [], bytes(8)), "e": ("F8_E4M3", [0, 9], b"")})
    yield safetensors_bytes({"f": ("F4", [2, 3], b"abc"), "u": ("U64", [], bytes(8))})


def pytorch():
    storage, f4 = torch_files.Storage(MATRIX), torch_files.named("torch.float4_e2m1fn_x2")
    plain = torch_files.view(storage, 1, (2, 2), (1, 3), {})
    wrapped = plain.callee, torch_files.named("user.Image"), plain.arguments, {}
    circle = [plain]
    circle.append(circle)
    values = [
        plain,
        {
            "é": [plain, storage],
            (1, "k"): torch_files.view(storage, 0, (3, 2), (0, 1), f4, version=3),
        },
        torch_files.module({"w": torch_files.parameter(MATRIX)}, other={torch_files.tensor([])}),
        (torch_files.Call("torch._tensor._rebuild_from_type_v2", *wrapped), 2**70, 0.5, b"b"),
        [torch_files.rebuild("sparse_tensor", plain), torch_files.instance("user.Box", x=storage)],
        circle,
    ]
    for value, protocol in itertools.product(values, [0, 1, 2, 5]):
        yield torch_files.members(value, protocol)["data.pkl"]
    yield torch_files.torch_bytes(values[1])


def index():
    weights = {"a": "a.safetensors", "b": "b.safetensors"}
    yield json.dumps({"metadata": {"total_size": 2}, "weight_map": weights}).encode()
    yield b'\xef\xbb\xbf {"weight_map": {"b": "b.safetensors", "c": "b.safetensors"}}'


def csv():
    yield b"1,2\r\n3,4e-2\r\n"
    yield b"sep=;\n1,5;2.000,5\n3,0;NA\n"
    yield b'Title,,\n\nname,a,"b ""x"""\n"ann\nlee",-inf,"1,234.5"\nbob,,7\nTotal,1,2\n'
    yield b",0,1\n0,1.5,2\n"
    yield b"# a b\n 1  2\n 3  4\n"
    yield b'"a" "b"\n"1" TRUE ""\n"2" NA "x"\n# end\n'
    yield b"a\tb\nx\t1.234\t\xe2\x88\x925\n"
    yield b"\xfftitle\nskipped\na;b;c\n1;x;2,0\n"
    yield b"\xa8a,b,c\n1,x,9007199254740993\n"
    yield b'\x80\x00\x42k,v\n"a, b",1\n,2\nNA,3\n\xc3\xa9,4\n'
    yield b"\x80\x08\xd4k;w;v\n1,5;1;2\n-2;0;3\n1,50;1,0;4\n"
    yield b"\x80\x04\x41v,k\n1,2e0\n2,nan\n"
    yield b"\x80\x49\x00,0\n0,True\n1,no\n"
    yield b"\x80\x4a\x000\n0.5\n2\n"
    yield b'\x80\x6f\x00pet\ncat\n""\ndog\n'


FILE_SEEDS = {seeds.__name__: seeds for seeds in (npy, npz, safetensors, pytorch, index, csv)}

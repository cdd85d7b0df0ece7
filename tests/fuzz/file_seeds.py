"""The inputs that the targets of the file readers start from."""

import io
import json

import numpy as np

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


FILE_SEEDS = {seeds.__name__: seeds for seeds in (npy, npz, safetensors, index, csv)}

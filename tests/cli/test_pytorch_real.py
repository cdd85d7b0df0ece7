"""Files that PyTorch, safetensors and transformers really write, against what they read back."""

import argparse
import importlib.util
import subprocess
from collections import namedtuple

import pytest

from cli.support import assert_summary, strict_json
from harness import BIN, require

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

Pair = namedtuple("Pair", "first second")


@pytest.fixture(scope="module")
def torch():
    for module in ("torch", "safetensors", "transformers", "ml_dtypes"):
        require(importlib.util.find_spec(module), f"{module} is not installed")
    import torch

    torch.manual_seed(1)
    return torch


def assert_holds(cli, path, tensors):
    done = cli("stats", path, "--json")
    lines = {line["name"]: line for line in strict_json(done.stdout)["tensors"]}
    assert set(lines) == set(tensors) and done.stderr == ""
    for name, x in tensors.items():
        assert_summary(lines[name], x.detach().double().numpy())


@pytest.mark.parametrize("protocol", range(6))
def test_a_checkpoint_in_each_protocol(cli, torch, protocol):
    net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.LSTM(3, 2))
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.randn(4, 3))[0].sum().backward()
    optimizer.step()
    x, marked = torch.randn(4, 6), torch.randn(2)
    marked.note = "an attribute"
    views = {"t": x.T, "part": x[1:, ::2], "wide": x[2].expand(3, 6), "one": x[3, 5], "no": x[:0]}
    views |= {"marked": marked, "real": torch.randn(3, dtype=torch.cfloat).imag}
    views |= {"u16": torch.tensor([1, 65535], dtype=torch.uint16)}
    saved = {"net": net, "state": net.state_dict(), "optimizer": optimizer.state_dict(), **views}
    saved |= {"pair": Pair(1, x), "top": x.max(0), "arguments": argparse.Namespace(rate=0.1)}
    torch.save(saved, cli.folder / "größe.pt", pickle_protocol=protocol)

    expected = views | {"pair.1": x, "top.0": x.amax(0), "top.1": x.argmax(0)}
    expected |= net.state_dict(prefix="net.") | net.state_dict(prefix="state.")
    for number, state in optimizer.state_dict()["state"].items():
        expected |= {f"optimizer.state.{number}.{key}": value for key, value in state.items()}
    assert_holds(cli, "größe.pt", expected)

    torch.save(
        x, cli.folder / "old", _use_new_zipfile_serialization=False, pickle_protocol=protocol
    )
    assert "before 1.6" in cli.refusal(65, "sum", "old")


def test_every_type_in_both_formats(cli, torch):
    from safetensors.torch import save_file

    wide = "float16 bfloat16 float32 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"
    tensors = {name: (torch.rand(3, 5) * 99).to(getattr(torch, name)) for name in wide.split()}
    for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"):
        tensors[name] = torch.arange(255, dtype=torch.uint8).view(getattr(torch, f"float8_{name}"))
    tensors["e5m2"] = tensors["e5m2"][:200].clone()  # so that the mean is not 0
    tensors["e4m3fn"] = tensors["e4m3fn"][:200].clone()
    for save, path in ((torch.save, "m.pt"), (save_file, "m.safetensors")):
        save(tensors, cli.folder / path)
        assert_holds(cli, path, tensors)


def test_f4_in_both_formats(cli, torch):
    import ml_dtypes
    from safetensors.torch import save_file

    codes = torch.randint(16, (5, 8), dtype=torch.uint8)
    pairs = (codes[:, 1::2] << 4 | codes[:, ::2]).view(torch.float4_e2m1fn_x2)
    values = torch.from_numpy(codes.numpy().view(ml_dtypes.float4_e2m1fn).astype("f8"))
    for save, path in ((torch.save, "m.pt"), (save_file, "m.safetensors")):
        save({"x": pairs}, cli.folder / path)
        assert_holds(cli, path, {"x": values})


def test_what_is_refused(cli, torch):
    x = torch.eye(2)
    cases = [
        ("sparse tensor", x.to_sparse()),
        ("sparse tensor", x.to_sparse_csr()),
        ("nested tensor", torch.nested.nested_tensor([x[0], x[1, :1]])),
        ("_rebuild_njt", torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged)),
        ("meta tensor", x.to("meta")),
        ("view_as_real", x.cfloat().conj()),
        ("resolve_neg", x.cfloat().conj().imag),
        ("transposed", x.byte().view(torch.float4_e2m1fn_x2).T),
    ]
    if hasattr(torch, "quantize_per_tensor"):
        cases.append(("quantised tensor", torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)))
    for cause, value in cases:
        torch.save({"w": x, "v": value}, cli.folder / "m")
        assert cause in cli.refusal(65, "sum", "m:v") and cli.values("sum", "m:w") == 2

    torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (x,)), cli.folder / "m.pt2")
    assert "torch.export.load" in cli.refusal(65, "sum", "m.pt2")


def test_a_model_with_tied_weights_and_its_output(cli, torch):
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=8, n_head=2, vocab_size=11))
    (cli.folder / "m").mkdir()
    torch.save(model.state_dict(), cli.folder / "m/pytorch_model.bin")
    assert_holds(cli, "m", model.state_dict())
    torch.save(model, cli.folder / "whole.pt")
    assert_holds(cli, "whole.pt", dict(model.named_buffers()) | model.state_dict())
    output = model(torch.tensor([[1, 2]]), use_cache=False)
    torch.save(output, cli.folder / "output.pt")
    assert_holds(cli, "output.pt", {"logits": output.logits})


def test_a_file_beyond_4_gib_is_read_in_place(cli, torch):
    """PyTorch leaves holes for the storages, which read as zeros, and one is then filled in."""
    path, count = cli.folder / "m.pt", 2**30 + 5
    with torch.serialization.skip_data():
        torch.save({"large": torch.empty(count), "after": torch.empty(3)}, path)
    start = torch._C.PyTorchFileReader(str(path)).get_record_offset("data/1")
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(torch.tensor([1.0, 2, 3]).numpy().tobytes())

    command = ["/usr/bin/time", "-f", "%M", BIN / "gpureduce", "stats", path, "--json"]
    done = subprocess.run(command, env=cli.env, capture_output=True, text=True, check=True)
    after, large = strict_json(done.stdout)["tensors"]
    assert start > 2**32 and (after["mean"], large["zeros"]) == (2, count)
    assert int(done.stderr) < 64 * 1024

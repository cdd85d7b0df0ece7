"""gpureduce stats on the folders that libraries and training runs leave behind."""

import io
import json
import os

import numpy as np
import pytest

from cli.support import safetensors_bytes, saved, strict_json, zipped

PICKLE = zipped({"archive/data.pkl": b"."})
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


def index(shards):
    return json.dumps({"weight_map": {f"w{n}": shard for n, shard in enumerate(shards)}})


def sharded(folder="", shards=SHARDS, name="model.safetensors.index.json"):
    files = {folder + shard: [f"w{n}"] for n, shard in enumerate(shards)}
    return files | {folder + name: index(shards)}


# A file's contents, or the names of its tensors.
LAYOUTS = {
    "transformers": sharded()
    | {
        "config.json": '{"n_layer": 2}',
        "merges.txt": "1 2\nnan 4\n",
        "consolidated.safetensors": ["w0", "w1"],
        "adapter_model.safetensors": ["lora"],
        "pytorch_model.bin": PICKLE,
        "pytorch_model.bin.index.json": index(["pytorch_model.bin"]),
        "onnx/model.onnx": b"\x08\x07",
        "._consolidated.safetensors": b"\0\5\x16\7",
        ".cache/huggingface/download/a.incomplete": safetensors_bytes({"w": ("U8", [2], b"a")}),
    },
    "diffusers": sharded("unet/", name="diffusion_pytorch_model.safetensors.index.json")
    | sharded(
        "unet/",
        [shard.replace("model", "model.fp16") for shard in SHARDS],
        "diffusion_pytorch_model.safetensors.index.fp16.json",
    )
    | {
        "model_index.json": "{}",
        "text_encoder/model.safetensors": ["w0"],
        "vae/diffusion_pytorch_model.safetensors": ["w0"],
        "vae/diffusion_pytorch_model.fp16.safetensors": ["w0"],
        "v1.onnx": b"\x08\x07",
    },
    "training run": sharded("checkpoint-1000/")
    | {
        "model.safetensors": ["w0"],
        "losses.npy": [None],
        "checkpoint-200/model.safetensors": ["w0"],
        "checkpoint-200/optimizer.pt": PICKLE,
        "checkpoint-200/trainer_state.json": '{"loss": NaN}',
        "checkpoint-200/ema.weights": ["w0"],
        "eval/step 5/LOGITS.NPY": [None],
        "eval/moments.npz": ["m", "v"],
        ".best/model.safetensors": ["w0"],
        "logs/metrics.csv": "step,loss\n1,\n",
    },
}


def tensor_bytes(path, names, last=1):
    arrays = {name: np.float32([2, last if name == names[-1] else 1]) for name in names}
    if names == [None]:
        return saved(arrays[None])
    if path.endswith(".npz"):
        np.savez_compressed(stream := io.BytesIO(), **arrays)
        return stream.getvalue()
    return safetensors_bytes({name: ("F32", [2], x.tobytes()) for name, x in arrays.items()})


def lay_out(cli, files):
    """Writes them below run/, and returns those that hold tensors."""
    for path, content in files.items():
        (cli.folder / "run" / path).parent.mkdir(parents=True, exist_ok=True)
        cli.write(f"run/{path}", tensor_bytes(path, content) if type(content) is list else content)
    return {f"run/{path}": names for path, names in files.items() if type(names) is list}


def checked(cli, *words):
    done = cli("stats", *(words or ["run"]), "--check", "--json", check=False)
    return done, strict_json(done.stdout)["tensors"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_tensor_is_read_once_and_other_formats_get_a_notice(cli, layout):
    files = lay_out(cli, LAYOUTS[layout])
    done, lines = checked(cli)
    assert done.returncode == 0, done.stderr
    assert sorted((line["file"], line["name"]) for line in lines) == sorted(
        (path, name or path) for path, names in files.items() for name in names
    )
    others = [p for p in LAYOUTS[layout] if p.endswith((".bin", ".onnx", ".ckpt", ".pt", ".csv"))]
    noticed = [notice.split()[1] for notice in done.stderr.splitlines()]
    assert sorted(noticed) == sorted(f"run/{path}" for path in others)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_nan_or_damage_in_any_file_fails_the_check(cli, layout):
    for path, names in lay_out(cli, LAYOUTS[layout]).items():
        cli.write(path, tensor_bytes(path, names, np.nan))
        done, lines = checked(cli)
        assert done.returncode == 1 and f"first in {path}" in done.stderr, path
        assert [line["file"] for line in lines if line["nans"]] == [path]

        cli.write(path, tensor_bytes(path, names)[:-3])
        done, rest = checked(cli)
        assert done.returncode == 65 and f"{path}: " in done.stderr, path
        assert len(rest) == len(lines) - len(names)
        cli.write(path, tensor_bytes(path, names))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a/x.npy": "1,2\n"}, "x.npy: it is not .npy"),
        ({"a/x.npz": ""}, "x.npz: the file is empty"),
        ({"a/x.safetensors": "version https://git-lfs.github.com/spec/v1\n"}, "Git LFS pointer"),
        ({f"a/{SHARDS[0]}": ["w0"]}, "one of 2 shards, but the folder has only 1"),
        ({"a/model.safetensors.index.json": index(SHARDS)}, f"{SHARDS[0]}: No such file"),
        ({"a/model.safetensors.index.json": "{"}, "JSON is damaged"),
    ],
)
def test_what_is_missing_fails_the_check(cli, files, cause):
    lay_out(cli, files | {"model.safetensors": ["w"]})
    done, lines = checked(cli)
    assert done.returncode in (65, 66) and cause in done.stderr and lines[0]["name"] == "w"


def test_arrays_that_are_not_numbers_get_a_notice(cli):
    words = saved(np.array(["a"]))
    mixed = zipped({"x.npy": saved(np.ones(2)), "words.npy": words})
    lay_out(cli, {"words.npy": words, "state.npy": saved(np.array([{}])), "mixed.npz": mixed})
    done, lines = checked(cli)
    assert done.returncode == 0 and [line["name"] for line in lines] == ["x"]
    assert done.stderr.count("is not read") == 3


def test_tensors_that_are_passed_over_get_a_notice_and_the_hubs_markers_do_not(cli):
    markers = [".no_exist/0f/adapter.safetensors", ".no_exist/0f/model.safetensors.index.json"]
    others = {"opt.state": zipped({"x.npy": saved(np.ones(2))}), "opt.zarr/0.0": "0"}
    lay_out(cli, {"model.safetensors": ["w"]} | others | dict.fromkeys(markers, ""))
    done, lines = checked(cli)
    assert done.returncode == 0 and len(lines) == 1
    assert [line.split()[1] for line in done.stderr.splitlines()] == [
        "run/opt.state",
        "run/opt.zarr",
    ]


def test_links_and_pipes(cli):
    lay_out(cli, {"a/model.safetensors": ["w"], "../blobs/0f": ["v"]})
    for name, target in {"latest": "a", "a/up": "..", "b.safetensors": "../blobs/0f"}.items():
        (cli.folder / "run" / name).symlink_to(target)
    done, lines = checked(cli)
    assert done.returncode == 0 and [line["name"] for line in lines] == ["v", "w"]

    (cli.folder / "run/gone.npy").symlink_to("nowhere")
    os.mkfifo(cli.folder / "run/pipe.npy")
    os.mkfifo(cli.folder / "run/pipe")
    done, lines = checked(cli)
    assert done.returncode == 66 and len(lines) == 2
    assert "gone.npy: No such file" in done.stderr and "pipe.npy: it is a pipe" in done.stderr


def test_one_checkpoint_is_one_file_until_names_repeat(cli):
    lay_out(cli, sharded() | {"config.json": "{}"})
    assert [(line["file"], line["name"]) for line in checked(cli)[1]] == [
        ("run", "w0"),
        ("run", "w1"),
    ]
    lay_out(cli, {"old.safetensors": ["w0"]})
    table = cli("stats", "run:w0").stdout.splitlines()
    assert [line.split()[0] for line in table[1:3]] == [
        f"run/{SHARDS[0]}:w0",
        "run/old.safetensors:w0",
    ]
    assert "no tensor 'x'" in cli.refusal(64, "stats", "run:x")


def test_a_folder_without_tensors(cli):
    lay_out(cli, {"a/model.onnx": b"\x08\x07"})
    message = cli.refusal(66, "stats", "run", "--check")
    assert "model.onnx is not read" in message and "without any .safetensors" in message

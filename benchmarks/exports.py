"""Exports networks with both of PyTorch's exporters, and quantises two with ONNX Runtime, for `benchmarks.models`.

python -m benchmarks.exports FOLDER [NAME ...]

It needs torch, torchvision, onnxscript, timm and transformers, and downloads some of the models.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional

Network = tuple[nn.Module, dict[str, Tensor]]


def double_conv(ins: int, outs: int) -> nn.Module:
    first = nn.Conv2d(ins, outs, 3, padding=1, bias=False), nn.BatchNorm2d(outs), nn.ReLU()
    return nn.Sequential(*first, nn.Conv2d(outs, outs, 3, padding=1), nn.GroupNorm(4, outs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([double_conv(3, 16), double_conv(16, 32), double_conv(32, 64)])
        self.grow = nn.ConvTranspose2d(64, 32, 2, 2)
        self.up = nn.ModuleList([double_conv(64, 32), double_conv(48, 16)])
        self.head = nn.Sequential(nn.InstanceNorm2d(16, affine=True), nn.Conv2d(16, 2, 1))

    def forward(self, x: Tensor) -> Tensor:
        top = self.down[0](x)
        middle = self.down[1](functional.max_pool2d(top, 2))
        x = self.grow(self.down[2](functional.max_pool2d(middle, 2)))
        x = functional.pad(x, [0, middle.shape[3] - x.shape[3], 0, middle.shape[2] - x.shape[2]])
        x = self.up[0](torch.cat([middle, x], 1))
        x = functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
        return self.head(self.up[1](torch.cat([top, x], 1)))


def conv_silu(ins: int, outs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(ins, outs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outs), nn.SiLU())


class SplitBlock(nn.Module):
    def __init__(self, ins: int, outs: int) -> None:
        super().__init__()
        self.first = conv_silu(ins, outs, 1)
        self.branch = nn.Sequential(conv_silu(outs // 2, outs // 2), conv_silu(outs // 2, outs // 2))
        self.last = conv_silu(3 * outs // 2, outs, 1)

    def forward(self, x: Tensor) -> Tensor:
        kept, deepened = self.first(x).chunk(2, 1)
        return self.last(torch.cat([kept, deepened, deepened + self.branch(deepened)], 1))


class Detector(nn.Module):
    """In the style of YOLO: two scales, a pyramid of pools, and boxes decoded from distributions."""

    def __init__(self) -> None:
        super().__init__()
        stem = conv_silu(3, 16, 3, 2), conv_silu(16, 32, 3, 2), SplitBlock(32, 32)
        self.fine = nn.Sequential(*stem, conv_silu(32, 64, 3, 2), SplitBlock(64, 64))
        self.coarse = nn.Sequential(conv_silu(64, 128, 3, 2), SplitBlock(128, 128))
        self.pyramid, self.neck = conv_silu(384, 128, 1), SplitBlock(192, 64)
        self.heads = nn.ModuleList([nn.Conv2d(64, 74, 1), nn.Conv2d(128, 74, 1)])

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        pooled = functional.max_pool2d(coarse := self.coarse(fine), 5, 1, 2)
        coarse = self.pyramid(torch.cat([coarse, pooled, functional.max_pool2d(pooled, 5, 1, 2)], 1))
        maps = self.neck(torch.cat([functional.interpolate(coarse, scale_factor=2.0), fine], 1)), coarse
        cells = [head(each).flatten(2) for each, head in zip(maps, self.heads, strict=True)]
        grids = (torch.meshgrid(*(torch.arange(n) + 0.5 for n in each.shape[2:]), indexing="ij") for each in maps)
        centres = torch.cat([torch.stack(grid[::-1]).flatten(1) for grid in grids], 1)[None]
        boxes, classes = torch.cat(cells, 2).split((64, 10), 1)
        shares = boxes.view(x.shape[0], 4, 16, -1).softmax(2)
        before, after = (shares * torch.arange(16.0).view(1, 1, 16, 1)).sum(2).chunk(2, 1)
        return torch.cat([centres - before, centres + after, classes.sigmoid()], 1)


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.RNNBase]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(1000, 64)
        self.layers, self.head = kind(64, 128, 2, batch_first=True, bidirectional=True), nn.Linear(256, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(self.embedding(x))[0][:, -1])


class Transformer(nn.Module):
    """Takes its inputs by position, and gives its first output alone."""

    def __init__(self, kind: str, name: str, inputs: list[str], **options: Any) -> None:
        sys.modules["kernels"] = None  # transformers would take our package for Hugging Face's of the same name
        import transformers

        super().__init__()
        self.model = getattr(transformers, kind).from_pretrained(name, use_kernels=False)
        self.inputs, self.options = inputs, options

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.inputs, inputs, strict=True)), **self.options)[0]


def seeded(model: nn.Module, side: int = 224) -> Network:
    """Its batch norms get the statistics of its own seeded weights, or the signal would die out."""
    for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
        norm.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(4, 3, side, side))
    return model, {"x": torch.randn(1, 3, side, side)}


def resnet18() -> Network:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True), {"x": torch.randn(1, 3, 224, 224)}


def dinov2() -> Network:
    inputs = {"pixel_values": torch.randn(1, 3, 224, 224)}
    return Transformer("AutoModel", "facebook/dinov2-small", list(inputs)), inputs


def distilgpt2() -> Network:
    inputs = {"input_ids": torch.randint(50000, (1, 32)), "attention_mask": torch.ones(1, 32, dtype=torch.long)}
    return Transformer("AutoModelForCausalLM", "distilbert/distilgpt2", list(inputs), use_cache=False), inputs


NETWORKS: dict[str, Callable[[], Network]] = {
    "unet": lambda: seeded(UNet(), 96),
    "yolo": lambda: seeded(Detector(), 160),
    "lstm": lambda: (Recurrent(nn.LSTM), {"x": torch.randint(1000, (1, 24))}),
    "gru": lambda: (Recurrent(nn.GRU), {"x": torch.randint(1000, (1, 24))}),
    "mobilenet_v2": lambda: seeded(torchvision.models.mobilenet_v2()),
    "mobilenet_v3": lambda: seeded(torchvision.models.mobilenet_v3_small()),
    **{each.__name__: each for each in (resnet18, dinov2, distilgpt2)},
}


def export(folder: Path, name: str) -> None:
    torch.manual_seed(0)
    model, inputs = NETWORKS[name]()
    np.savez(folder / f"{name}.npz", **{key: each.numpy() for key, each in inputs.items()})
    for exporter in ("ts", "dynamo"):
        path, is_dynamo = folder / f"{name}_{exporter}.onnx", exporter == "dynamo"
        torch.onnx.export(model.eval(), tuple(inputs.values()), path, input_names=list(inputs), dynamo=is_dynamo)


def fetch_minilm(folder: Path) -> None:
    """Scales for each channel need opset 13. The last 20 of its 128 tokens are padding."""
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    onnx.save(onnx.version_converter.convert_version(model, 14), folder / "minilm_ts.onnx")
    tokens, mask = np.random.default_rng(0).integers(1000, 30000, (1, 128)), np.int64(np.arange(128) < 108)[None]
    np.savez(folder / "minilm.npz", input_ids=tokens, attention_mask=mask, token_type_ids=np.zeros_like(tokens))


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, path: Path) -> None:
        self._left = [dict(np.load(path))]

    def get_next(self) -> dict[str, Any] | None:
        return self._left.pop() if self._left else None


def quantise(folder: Path, name: str) -> None:
    source, sample, unsigned = folder / f"{name}_ts.onnx", folder / f"{name}.npz", quantization.QuantType.QUInt8
    operators = {"quant_format": quantization.QuantFormat.QOperator, "activation_type": unsigned}
    for form, options in (("qdq", {"per_channel": True}), ("qop", operators)):
        quantization.quantize_static(source, folder / f"{name}_{form}.onnx", OneSample(sample), **options)
    dynamic = {"weight_type": unsigned} if name == "resnet18" else {"per_channel": True}  # as ConvInteger needs
    quantization.quantize_dynamic(source, folder / f"{name}_qdyn.onnx", **dynamic)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or [*NETWORKS, "minilm"]:
        if name == "minilm":
            fetch_minilm(folder)
        else:
            export(folder, name)
        if name in ("resnet18", "minilm"):
            quantise(folder, name)

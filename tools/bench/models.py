"""The models of the workloads. Each is built from `torch`, a module with PyTorch's API."""

# mypy: disallow-subclassing-any=False

from collections.abc import Sequence
from itertools import pairwise
from typing import Any


def _conv_layers(torch: Any, groups: int | None = None) -> tuple[Any, Any]:
    """The two building blocks that HRNet and ResNet share. With `groups`, they use group norm."""
    nn = torch.nn
    Module: Any = nn.Module

    def conv_bn(cin: int, cout: int, kernel: int = 3, stride: int = 1, relu: bool = False) -> Any:
        conv = nn.Conv2d(cin, cout, kernel, stride, kernel // 2, bias=False)
        norm = nn.BatchNorm2d(cout) if groups is None else nn.GroupNorm(groups, cout)
        return nn.Sequential(conv, norm, *([nn.ReLU(inplace=True)] if relu else []))

    class Residual(Module):
        def __init__(self, cin: int, cout: int, stride: int = 1, bottleneck: bool = False) -> None:
            super().__init__()
            if bottleneck:
                mid = cout // 4
                layers = [
                    conv_bn(cin, mid, 1, relu=True),
                    conv_bn(mid, mid, 3, stride, relu=True),
                    conv_bn(mid, cout, 1),
                ]
            else:
                layers = [conv_bn(cin, cout, 3, stride, relu=True), conv_bn(cout, cout)]
            self.body = nn.Sequential(*layers)
            same_shape = cin == cout and stride == 1
            self.skip = nn.Identity() if same_shape else conv_bn(cin, cout, 1, stride)

        def forward(self, x: Any) -> Any:
            return torch.relu(self.body(x) + self.skip(x))

    return conv_bn, Residual


def hrnet(torch: Any, classes: int, widths: Sequence[int], depth: int) -> Any:
    """An HRNet classifier with a branch for each of `widths`. Each stage comes `depth` times."""
    nn = torch.nn
    Module: Any = nn.Module
    conv_bn, Residual = _conv_layers(torch)

    def resample(source: int, target: int) -> Any:
        cin, cout = widths[source], widths[target]
        if source == target:
            return nn.Identity()
        if source > target:
            upsample = nn.Upsample(scale_factor=2 ** (source - target), mode="nearest")
            return nn.Sequential(conv_bn(cin, cout, 1), upsample)
        halvings = [conv_bn(cin, cin, 3, 2, relu=True) for _ in range(target - source - 1)]
        return nn.Sequential(*halvings, conv_bn(cin, cout, 3, 2))

    class Stage(Module):
        def __init__(self, count: int) -> None:
            super().__init__()
            self.branches = nn.ModuleList(
                [nn.Sequential(Residual(w, w), Residual(w, w)) for w in widths[:count]]
            )
            self.fuse_layers = nn.ModuleList(
                [nn.ModuleList([resample(j, i) for j in range(count)]) for i in range(count)]
            )

        def forward(self, x: Any) -> Any:
            for i in range(len(x)):
                x[i] = self.branches[i](x[i])
            fused = []
            for row in self.fuse_layers:
                y = row[0](x[0])
                for j in range(1, len(x)):
                    y = y + row[j](x[j])
                fused.append(torch.relu(y))
            return fused

    class HRNet(Module):
        def __init__(self) -> None:
            super().__init__()
            self.stem = nn.Sequential(
                conv_bn(3, 64, 3, 2, relu=True),
                conv_bn(64, 64, 3, 2, relu=True),
                Residual(64, 128, bottleneck=True),
            )
            self.top = conv_bn(128, widths[0], relu=True)
            self.grow = nn.ModuleList(
                [conv_bn(a, b, 3, 2, relu=True) for a, b in pairwise((128, *widths[1:]))]
            )
            self.stages = nn.ModuleList(
                [Stage(n) for n in range(2, len(widths) + 1) for _ in range(depth)]
            )
            self.head = nn.Linear(sum(widths), classes)

        def forward(self, image: Any) -> Any:
            coarsest = self.stem(image)
            x = [self.top(coarsest)]
            for index, stage in enumerate(self.stages):
                if index % depth == 0:
                    x.append(self.grow[index // depth](coarsest))
                x = stage(x)
                coarsest = x[-1]
            return self.head(torch.cat([branch.mean((2, 3)) for branch in x], 1))

    return HRNet()


def resnet18(torch: Any, classes: int, width: int) -> Any:
    """The ResNet of 18 layers, whose first stage has `width` channels."""
    nn = torch.nn
    conv_bn, Residual = _conv_layers(torch)
    layers = [conv_bn(3, width, 7, 2, relu=True), nn.MaxPool2d(3, 2, 1)]
    for cin, cout in pairwise((width, width, 2 * width, 4 * width, 8 * width)):
        layers += [Residual(cin, cout, cout // cin), Residual(cout, cout)]
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, classes)
    )


def resnet8(torch: Any, classes: int, width: int) -> Any:
    """A ResNet for small images, with group norm, so that no sample depends on another."""
    nn = torch.nn
    conv_bn, Residual = _conv_layers(torch, groups=4)
    widths = (width, width, 2 * width, 4 * width)
    blocks = [Residual(cin, cout, cout // cin) for cin, cout in pairwise(widths)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes)]
    return nn.Sequential(conv_bn(3, width, relu=True), *blocks, *head)


def gpt(
    torch: Any, depth: int, width: int, heads: int, length: int, vocab: int, tied: bool = False
) -> Any:
    """A causal transformer that gives a row of logits for each token.

    If it is `tied`, its head has the weights of its embedding.
    """
    nn, F = torch.nn, torch.nn.functional
    Module: Any = nn.Module

    class Block(Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm1 = nn.LayerNorm(width)
            self.qkv = nn.Linear(width, 3 * width)
            self.out = nn.Linear(width, width)
            self.norm2 = nn.LayerNorm(width)
            self.up = nn.Linear(width, 4 * width)
            self.down = nn.Linear(4 * width, width)

        def forward(self, x: Any) -> Any:
            parts = self.qkv(self.norm1(x)).split(width, dim=2)
            q, k, v = [p.reshape(-1, length, heads, width // heads).transpose(1, 2) for p in parts]
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(mixed.transpose(1, 2).reshape(-1, length, width))
            return x + self.down(F.gelu(self.up(self.norm2(x))))

    class GPT(Module):
        def __init__(self) -> None:
            super().__init__()
            self.token = nn.Embedding(vocab, width)
            self.position = nn.Parameter(torch.zeros(length, width))
            self.blocks = nn.Sequential(*[Block() for _ in range(depth)])
            self.norm = nn.LayerNorm(width)
            self.head = nn.Linear(width, vocab, bias=False)
            if tied:
                self.head.weight = self.token.weight

        def forward(self, tokens: Any) -> Any:
            x = self.blocks(self.token(tokens) + self.position)
            return self.head(self.norm(x)).reshape(-1, vocab)

    return GPT()


def bert(
    torch: Any, depth: int, width: int, heads: int, length: int, vocab: int, classes: int
) -> Any:
    """An encoder with its norms after the sums, which gives a row of logits for each token."""
    nn, F = torch.nn, torch.nn.functional
    Module: Any = nn.Module

    class Block(Module):
        def __init__(self) -> None:
            super().__init__()
            self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
            self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

        def forward(self, x: Any) -> Any:
            parts = self.query(x), self.key(x), self.value(x)
            q, k, v = [p.reshape(-1, length, heads, width // heads).transpose(1, 2) for p in parts]
            mixed = F.scaled_dot_product_attention(q, k, v)
            x = self.norm1(x + self.out(mixed.transpose(1, 2).flatten(2)))
            return self.norm2(x + self.down(F.gelu(self.up(x))))

    class BERT(Module):
        def __init__(self) -> None:
            super().__init__()
            self.token = nn.Embedding(vocab, width)
            self.position = nn.Parameter(torch.zeros(length, width))
            self.norm = nn.LayerNorm(width)
            self.blocks = nn.Sequential(*[Block() for _ in range(depth)])
            self.head = nn.Linear(width, classes)

        def forward(self, tokens: Any) -> Any:
            x = self.blocks(self.norm(self.token(tokens) + self.position))
            return self.head(x).flatten(0, 1)

    return BERT()

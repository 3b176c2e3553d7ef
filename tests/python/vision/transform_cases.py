"""Calls of the functional transforms, on each kind of image.

Run this file with a Python that has torchvision to record its results.
"""

from pathlib import Path

import numpy as np
from PIL import Image

RECORDED = Path(__file__).with_name("transforms_of_torchvision.npz")
KINDS = ("RGB", "L", "uint8", "float32")
_QUADRANGLES = "[[0, 0], [22, 0], [22, 17], [0, 17]], [[2, 1], [20, 3], [21, 15], [1, 16]]"

# Each is evaluated with the image as `x`, among the names of the functional module.
CALLS = [
    "resize(x, 9)",
    "resize(x, [7, 30], BICUBIC)",
    "resize(x, 16, NEAREST, max_size=17)",
    "resize(x, [9, 9], 2)",
    "resized_crop(x, 2, 3, 9, 8, [5, 6])",
    "crop(x, -2, 20, 6, 5)",
    "center_crop(x, 7)",
    "center_crop(x, [21, 4])",
    "pad(x, [1, 2], 1)",
    "pad(x, [1, 2, 3, 0], padding_mode='reflect')",
    "pad(x, 2, padding_mode='symmetric')",
    "pad(x, [3, -2], padding_mode='edge')",
    "ten_crop(x, [4, 5])[7]",
    "vflip(hflip(x))",
    "rotate(x, 33)",
    "rotate(x, 21, BILINEAR, center=[4, 5], fill=1)",
    "rotate(x, -50, expand=True)",
    "affine(x, 17, [2, -1], 1.2, [11, -7])",
    "affine(x, 0, [0, 0], 1, 13, BILINEAR, center=[0, 0])",
    f"perspective(x, {_QUADRANGLES})",
    "adjust_brightness(x, 1.3)",
    "adjust_contrast(x, 0.6)",
    "adjust_saturation(x, 1.7)",
    "adjust_sharpness(x, 1.9)",
    "adjust_hue(x, -0.3)",
    "adjust_gamma(x, 0.7, 0.9)",
    "rgb_to_grayscale(x, 3)",
    "invert(x)",
    "solarize(x, 0.5 if kind == 'float32' else 100)",
    "autocontrast(x)",
    "gaussian_blur(x, [3, 5], [0.8, 1.5])",
    "gaussian_blur(x, 5)",
]
CASES = [(call, kind) for call in CALLS for kind in KINDS]
CASES += [(call, kind) for call in ("posterize(x, 3)", "equalize(x)") for kind in KINDS[:3]]
CASES += [
    *((call, kind) for call in ("to_tensor(x)", "pil_to_tensor(x)") for kind in KINDS[:2]),
    *(("to_pil_image(x)", kind) for kind in KINDS[2:]),
    ("to_tensor(pixels[::-1].copy())", "RGB"),
    ("to_tensor(x.convert('1'))", "L"),
    ("pad(x, 1, (9, 8, 7))", "RGB"),
    ("resize(x[None].expand(2, -1, -1, -1), 5, antialias=False)", "float32"),
    ("normalize(x, [0.1, 0.2, 0.3], [0.5, 1, 2])", "float32"),
    ("erase(x, 1, 2, 3, 4, framework.tensor(0.5))", "float32"),
    ("convert_image_dtype(x, framework.uint8)", "float32"),
    ("convert_image_dtype(x, framework.float64)", "uint8"),
    ("convert_image_dtype(convert_image_dtype(x, framework.int32), framework.int16)", "uint8"),
]


# Resizing of noisy bytes by the second version and by `interpolate`, which must agree exactly.
BYTE_CALLS = [
    *(
        f"{call}, {mode}, antialias={antialias})"
        for call in ("resize(x, [7, 30]", "resize(x, [18, 2]", "resized_crop(x, 2, 3, 2, 8, [5, 6]")
        for mode in ("BILINEAR", "BICUBIC")
        for antialias in (True, False)
    ),
    "resize(x[0, None], 11, NEAREST)",
    "interpolate(x[None], [9, 31], mode='bicubic', align_corners=True)",
    "interpolate(x[None], scale_factor=0.73, mode='bilinear', antialias=True)",
]


def bytes_result(framework, functional, call):
    """The result of one of `BYTE_CALLS`, as an array."""
    x = framework.tensor((np.arange(3 * 18 * 23) ** 3 % 257 % 256).astype(np.uint8)).view(3, 18, 23)
    names = vars(functional) | dict(functional.InterpolationMode.__members__)
    return eval(call, names | {"x": x, "interpolate": framework.nn.functional.interpolate}).numpy()


def result(framework, functional, call, kind):
    """The call's result, as an array."""
    rows, columns, channels = np.indices((18, 23, 3))
    pixels = (20 + (rows * 13 + columns * (7 + 5 * channels) + 60 * channels) % 200).astype(
        np.uint8
    )
    if kind in ("RGB", "L"):
        x = Image.fromarray(pixels).convert(kind)
    else:
        x = framework.tensor(pixels).permute(2, 0, 1)
        x = x / 255 if kind == "float32" else x
    names = vars(functional) | dict(functional.InterpolationMode.__members__)
    image = eval(call, names | {"x": x, "kind": kind, "pixels": pixels, "framework": framework})
    return image.numpy() if isinstance(image, framework.Tensor) else np.asarray(image)


if __name__ == "__main__":
    import torch
    from torchvision.transforms import functional, v2

    results = {f"{call} {kind}": result(torch, functional, call, kind) for call, kind in CASES}
    results |= {call: bytes_result(torch, v2.functional, call) for call in BYTE_CALLS}
    np.savez_compressed(RECORDED, **results)

"""What a checkpoint of `lamina train` says about its model. docs/lamina-train.md has the keys."""

import dataclasses
import os
import re
from typing import Any, Literal

VERSION = 2
VERSION_KEY = "lamina_train_version"
LAST = "last.pt"
BEST = "best.pt"

type Finds = Literal["classes", "boxes", "masks"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Description:
    """All that it takes to rebuild the model that a run validated, as plain data."""

    # As `--model` spells it, and the arguments that it is built with.
    model: str
    options: dict[str, Any]
    finds: Finds
    # The name of each output. A detector's first is the background.
    classes: list[str]
    # For a classifier, the fields of `Preprocessing`; for a detector, those of its transform.
    preprocessing: dict[str, Any]
    # The key of the validated weights, and the precision and batch that they were validated in.
    weights: Literal["model", "ema"]
    amp: str
    amp_dtype: str
    batch_size: int
    # A detector's COCO ids, for the classes after the background.
    category_ids: list[int | str] | None = None
    # The SHA-256 of the file, for a model of the user's own.
    source_digest: str | None = None
    # Identifies the images, if the held-out ones were taken from among the training images.
    images_digest: str | None = None


def is_run(content: object) -> bool:
    """Whether this is what `lamina train` saves."""
    return isinstance(content, dict) and isinstance(content.get(VERSION_KEY), int)


def upgraded(content: dict[str, Any], file: str | os.PathLike[str]) -> dict[str, Any]:
    """A run of any version, in the present one."""
    if (version := content[VERSION_KEY]) > VERSION:
        raise ValueError(
            f"'{file}' is from a newer lamina: its run has version {version}, and this release "
            f"reads up to version {VERSION}"
        )
    if version == 1:
        description = dataclasses.asdict(_describe_version_1(content))
        return content | {VERSION_KEY: VERSION, "description": description}
    return content


def _describe_version_1(content: dict[str, Any]) -> Description:
    """Version 1 has only settings, so this repeats how they were read then."""
    settings, facts = content["settings"], content["facts"]
    is_averaged = content["ema"] is not None
    whole_batch = facts["images_per_step"] // int(settings["accumulate"])
    shared: dict[str, Any] = {
        "model": settings["model"],
        "classes": facts["classes"],
        "weights": "ema" if is_averaged else "model",
        "amp": "O0" if is_averaged else settings["amp"],
        "amp_dtype": settings["amp_dtype"],
        "batch_size": max(_numbers(settings["batch_size"]), default=whole_batch),
    }
    options: dict[str, Any] = {"num_classes": len(facts["classes"])}
    if "fpn_levels" not in settings:
        options["in_channels"] = len(facts["mean"])
        options["zero_init_residual"] = settings["zero_init_residual"] == "true"
        preprocessing = {
            # Where this is empty, the size came from the data and has to be measured again.
            "size": _numbers(settings["image_size"]) * 2,
            "center_crop": float(settings["center_crop"]),
            "interpolation": settings["interpolation"],
            "mean": facts["mean"],
            "std": facts["std"],
        }
        return Description(**shared, finds="classes", options=options, preprocessing=preprocessing)

    if levels := _numbers(settings["fpn_levels"]):
        options["fpn_levels"] = levels
    if "resnet" in settings["model"]:
        options["frozen_norm"] = True
        options["trainable_backbone_layers"] = 5 if settings["weights_backbone"] == "none" else 3
    sizes: dict[str, Any] = {}
    if settings["data"] == "none":
        sizes = {"min_size": [128], "max_size": 160}
    if shorter := _numbers(settings["min_size"]):
        sizes = {"min_size": shorter, "max_size": max(shorter) * 5 // 3}
    if longer := _numbers(settings["max_size"]):
        sizes["max_size"] = longer[0]
    finds: Finds = "masks" if settings["model"].startswith("mask_") else "boxes"
    return Description(**shared, finds=finds, options=options, preprocessing=sizes)


def _numbers(text: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", text)))

import collections
import pickle

import numpy as np
import pytest
from PIL import Image

import lamina
from lamina import nn
from lamina.vision import transforms as T
from lamina.vision.transforms import functional, v2
from tests.python.vision import transform_cases

PIXELS = np.random.default_rng(0).integers(30, 220, (24, 32, 3), np.uint8)
PHOTO = Image.fromarray(PIXELS)


@pytest.fixture(autouse=True)
def seeded():
    lamina.manual_seed(0)


@pytest.fixture(scope="module")
def recorded():
    with np.load(transform_cases.RECORDED) as results:
        yield results


@pytest.mark.parametrize(("call", "kind"), transform_cases.CASES)
def test_functions_agree_with_torchvision(recorded, call, kind):
    ours, theirs = (
        transform_cases.result(lamina, functional, call, kind),
        recorded[f"{call} {kind}"],
    )
    assert ours.dtype == theirs.dtype
    # Bytes that are computed through floats may be rounded the other way.
    is_rounded = kind == "uint8" or "blur" in call
    tolerance = 1e-5 if ours.dtype.kind == "f" else int(is_rounded)
    np.testing.assert_allclose(ours.astype(float), theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("call", transform_cases.BYTE_CALLS)
def test_resized_bytes_are_torchvisions(recorded, call):
    ours = transform_cases.bytes_result(lamina, v2.functional, call)
    np.testing.assert_array_equal(ours, recorded[call], strict=True)


def test_each_version_resizes_bytes_in_its_own_way():
    image, bicubic = T.PILToTensor()(PHOTO), T.InterpolationMode.BICUBIC
    for version in (T, v2):
        expected = version.functional.resize(image, [9, 12], bicubic)
        assert version.Resize([9, 12], bicubic)(image).equal(expected)
        whole = version.RandomResizedCrop([9, 12], (1, 1), (4 / 3, 4 / 3), bicubic)
        assert whole(image).equal(expected)
    compiled = lamina.compile(v2.functional.resize, fullgraph=True)
    assert compiled(image, [9, 12], bicubic).equal(expected)
    assert not expected.equal(functional.resize(image, [9, 12], bicubic))


DEEP = np.array([[0, 0, 256, 65535, 65535]], np.uint16)


@pytest.mark.parametrize(
    "picture",
    [
        DEEP,
        Image.fromarray(DEEP),
        Image.frombytes("I;16B", (5, 1), DEEP.astype(">u2").tobytes()),
    ],
)
def test_16_bits_scale_to_white(picture):
    image = v2.ToImage()(picture)
    assert (image.dtype, image[0].tolist()) == (lamina.uint16, DEEP.tolist())
    assert np.asarray(functional.to_pil_image(image)).tolist() == DEEP.tolist()
    for dtype in (lamina.float32, lamina.float16):
        np.testing.assert_allclose(v2.ToDtype(dtype, scale=True)(image)[0], DEEP / 65535, 1e-3)
    assert T.ConvertImageDtype(lamina.uint8)(image).flatten().tolist() == [0, 0, 1, 255, 255]
    assert functional.invert(image)[0].tolist() == (65535 - DEEP).tolist()
    for changed in (v2.Resize([1, 9], 3)(image), functional.adjust_brightness(image, 2)):
        assert functional.convert_image_dtype(changed).max() == 1


def test_32_bits_keep_their_range():
    image = functional.convert_image_dtype(lamina.tensor([[[0, 1]]]).byte(), lamina.int32)
    assert functional.convert_image_dtype(image).flatten().tolist() == [0, 1 / 256]


RANDOM = [
    T.RandomResizedCrop(8),
    T.RandomCrop(40, padding=2, pad_if_needed=True),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomRotation(30),
    T.RandomAffine(10, (0.1, 0.2), (0.8, 1.2), (-5, 5, 0, 9)),
    T.RandomPerspective(),
    T.ColorJitter(0.4, 0.4, 0.4, 0.1),
    T.GaussianBlur(3),
    T.RandomGrayscale(0.5),
    T.RandomInvert(),
    T.RandomPosterize(2),
    T.RandomSolarize(128),
    T.RandomAdjustSharpness(2),
    T.RandomAutocontrast(),
    T.RandomEqualize(),
    T.RandomApply([T.Grayscale(3)]),
    T.RandomChoice([T.Resize(9), T.Pad(1)], [1, 2]),
    T.RandomOrder([T.CenterCrop(9), T.Pad(1)]),
    T.RandAugment(),
    T.RandAugment.from_config("randaug-m7-mstd0.5"),
    T.RandAugment.from_config("rand-m9-n3-p1-inc1"),
    T.TrivialAugmentWide(),
]


@pytest.mark.parametrize("as_tensor", [False, True])
@pytest.mark.parametrize("transform", RANDOM, ids=lambda transform: type(transform).__name__)
def test_random_transforms_vary_but_repeat_under_a_seed(transform, as_tensor):
    def results(transform):
        lamina.manual_seed(3)
        image = functional.pil_to_tensor(PHOTO) if as_tensor else PHOTO
        return [np.asarray(transform(image)).tobytes() for _ in range(12)]

    first = results(transform)
    assert len(set(first)) > 1
    assert first == results(pickle.loads(pickle.dumps(transform)))


def test_random_crops_have_the_areas_and_shapes_asked_for():
    photo = Image.new("L", (400, 300))
    boxes = [T.RandomResizedCrop.get_params(photo, (0.1, 0.3), (1, 2)) for _ in range(300)]
    top, left, height, width = np.array(boxes).T
    areas, ratios = height * width / (400 * 300), width / height
    assert (areas.min(), areas.max()) == pytest.approx((0.1, 0.3), abs=0.01)
    assert (ratios.min(), ratios.max()) == pytest.approx((1, 2), abs=0.05)
    assert min(top.min(), left.min(), (300 - top - height).min(), (400 - left - width).min()) >= 0
    assert T.RandomResizedCrop.get_params(photo, (2, 3), (1, 1)) == (0, 50, 300, 300)


def test_erasing_writes_one_rectangle():
    image = lamina.zeros(3, 40, 50)
    erased = T.RandomErasing(1, scale=(0.1, 0.1), ratio=(2, 2), value=(1, 2, 3))(image)
    assert erased.sum((1, 2)).tolist() == [200, 400, 600] and not image.any()
    assert (erased[0].any(1).sum(), erased[0].any(0).sum()) == (20, 10)
    noise = T.RandomErasing(1, scale=(0.3, 0.3), value="random", inplace=True)(image)
    assert noise is image and image[image != 0].std().item() == pytest.approx(1, abs=0.1)


def test_the_configured_rand_augment_draws_as_its_text_says():
    policy, levels = T.RandAugment.from_config("randaug-m7-mstd0.5"), []
    assert len(policy._operations(8, 8)) == 15
    policy._operations = lambda *size: [lambda img, level, sign: levels.append(level) or img]
    for _ in range(1000):
        policy(PHOTO)
    assert len(levels) == pytest.approx(1000, abs=70)
    assert (np.mean(levels), np.std(levels)) == pytest.approx((0.7, 0.05), abs=0.005)


@pytest.mark.parametrize("policy", RANDOM[-4:])
def test_each_operation_of_a_policy_treats_both_kinds_of_image_alike(policy):
    differences = collections.Counter()
    for seed in range(60):
        lamina.manual_seed(seed)
        through_pillow = functional.pil_to_tensor(policy(PHOTO.resize((96, 72))))
        lamina.manual_seed(seed)
        direct = policy(functional.pil_to_tensor(PHOTO.resize((96, 72))))
        differences[(direct.int() - through_pillow).abs().median().item() <= 2] += 1
    assert differences[True] >= 58


@pytest.mark.parametrize("kind", [v2.MixUp, v2.CutMix])
def test_mixed_labels_say_how_much_of_each_image_there_is(kind):
    images = lamina.eye(3)[:, :, None, None].expand(3, 3, 20, 30)
    shares = set()
    for _ in range(10):
        mixed, labels = T.RandomChoice([kind(num_classes=3)])(images, lamina.arange(3))
        lamina.testing.assert_close(mixed.mean((2, 3)), labels)
        assert labels[0, 1] == 0 and (kind is v2.MixUp or set(mixed.unique().tolist()) <= {0, 1})
        shares.add(labels[0, 0].item())
    assert len(shares) > 5


def test_the_second_version_and_sequential_pipelines():
    steps = nn.Sequential(v2.ToImage(), v2.ToDtype(lamina.float32, scale=True), v2.Normalize(1, 2))
    lamina.testing.assert_close(steps(PIXELS), (T.ToTensor()(PHOTO) - 1) / 2)
    assert repr(steps[2]) == "Normalize(mean=1, std=2, inplace=False)"


def test_graph_mode_leaves_transforms_alone():
    before = lamina.compiler.stats()["graphs_run"]
    lamina.set_mode("graph")
    try:
        T.Compose([T.ToTensor(), T.RandomResizedCrop(4)])(PHOTO)
    finally:
        lamina.set_mode("eager")
    assert lamina.compiler.stats()["graphs_run"] == before


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: T.Resize(4)(PIXELS), TypeError, "got ndarray; ToTensor and ToPILImage take"),
        (lambda: T.Normalize(0, 1)(PHOTO), TypeError, "use ToTensor first"),
        (lambda: T.RandomErasing(1)(PHOTO), TypeError, "use ToTensor first"),
        (lambda: T.Normalize([0] * 3, 1)(lamina.ones(1, 2, 2)), RuntimeError, "has 1 channels"),
        (lambda: T.RandomCrop(30)(PHOTO), ValueError, r"\[30, 30\] does not fit .* \[24, 32\]"),
        (lambda: T.RandomHorizontalFlip(50), ValueError, "p must be from 0 to 1"),
        (lambda: T.ColorJitter(hue=0.6), ValueError, "hue must stay"),
        (lambda: T.RandAugment.from_config("randaug-m7-m8"), ValueError, "as in"),
        (lambda: T.MixUp()(lamina.ones(2, 1, 2, 2), lamina.arange(2)), ValueError, "num_classes"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()

import math
import re

import pytest

import lamina
from lamina import nn
from lamina.vision import models, ops
from lamina.vision.datasets import DigitScenes
from lamina.vision.models.detection import _utils
from lamina.vision.models.detection.backbone_utils import resnet_fpn_backbone
from lamina.vision.models.detection.faster_rcnn import FastRCNNPredictor
from tests.python.detection.torchvision_programs import samples, tiny_mask_rcnn

SCENES = DigitScenes(length=200)


def small(**options):
    lamina.manual_seed(0)
    return models.mask_rcnn_small(num_classes=11, min_size=64, max_size=128, **options)


def stepper(model):
    optimizer = lamina.optim.AdamW(model.parameters())

    def step(*inputs):
        loss = sum(model(*inputs).values())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def count(name):
    return lamina.compiler.stats()[name]


@pytest.mark.parametrize("is_batched", [True, False], ids=["batch", "lists"])
def test_a_step_stops_compiling_though_sizes_and_objects_vary(is_batched):
    model = small()
    step = lamina.compile(stepper(model), fullgraph=is_batched)
    compiled, shapes = [], set()
    for i in range(0, 80, 2):
        images, targets = zip(SCENES[i], SCENES[i + 1], strict=True)
        batch = model.transform.batch(images, targets)
        shapes.add(batch.images.shape)
        assert (step(batch) if is_batched else step(images, targets)).isfinite()
        compiled.append(count("graphs_compiled"))
    assert len(shapes) >= 5
    assert compiled[-1] - compiled[0] <= 3
    assert compiled[-1] == compiled[15]


def test_fullgraph_also_takes_lists():
    model = tiny_mask_rcnn(lamina)
    expected = model(*samples(lamina))
    lamina.testing.assert_close(lamina.compile(model, fullgraph=True)(*samples(lamina)), expected)


def test_padded_detections_are_one_graph_and_say_the_same(device):
    model = tiny_mask_rcnn(lamina).eval().to(device)
    images = [image.to(device) for image in samples(lamina)[0]]
    batch = model.transform.batch(images)
    with lamina.no_grad():
        detections = lamina.compile(model, fullgraph=True)(batch)
        lamina.testing.assert_close(model.transform.unbatch(detections, batch), model(images))


def test_a_batch_with_no_objects_trains_on_the_background():
    model, (images, targets) = tiny_mask_rcnn(lamina), samples(lamina)
    losses = model(images[2:], targets[2:])
    sum(losses.values()).backward()
    zero = {name for name, loss in losses.items() if loss == 0}
    assert zero == {"loss_box_reg", "loss_mask", "loss_rpn_box_reg"}
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_nothing_found_gives_empty_tensors():
    model = tiny_mask_rcnn(lamina).eval()
    model.roi_heads.score_thresh = 1.0
    (found,) = model([lamina.rand(1, 30, 50)])
    assert [each.shape for each in found.values()] == [(0, 4), (0,), (0,), (0, 1, 30, 50)]


def test_sampling_is_balanced_and_fair():
    lamina.manual_seed(0)
    kinds = lamina.tensor([[1] * 10 + [0] * 20, [1] + [0] * 29, [1] * 2 + [0] * 3 + [-1] * 25])
    drawn = lamina.zeros(30)
    for _ in range(200):
        chosen = _utils.sample(kinds == 1, kinds == 0, count=8, most_positive=3)
        assert kinds.gather(1, chosen.positions).tolist() == [
            [1] * 3 + [0] * 5,
            [1] + [0] * 7,
            [1] * 2 + [0] * 3 + [-1] * 3,
        ]
        drawn[chosen.positions[0]] += 1 / 200
    assert chosen.is_positive.sum(1).tolist() == [3, 1, 2]
    assert chosen.valid.sum(1).tolist() == [8, 8, 5]
    assert drawn.tolist() == pytest.approx([3 / 10] * 10 + [5 / 20] * 20, abs=0.12)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"boxes": lamina.tensor([[5.0, 5, 5, 9]])}, ValueError, "target 1 .* positive width"),
        ({"boxes": lamina.tensor([])}, ValueError, r"\[N, 4\], but got \[0\]"),
        ({"labels": lamina.tensor([1, 2])}, ValueError, "a row for each box"),
        ({"labels": lamina.tensor([1.0])}, TypeError, "must be integers"),
        ({"labels": lamina.tensor([-1])}, ValueError, "must not be negative"),
        ({"labels": lamina.tensor([3])}, IndexError, "num_classes, which is 3"),
        ({"labels": None}, ValueError, "needs a tensor 'labels'"),
        ({"masks": lamina.ones(1, 9, 9)}, ValueError, r"\[N, 75, 52\]"),
    ],
)
def test_a_bad_target_is_named(changes, error, message):
    images, targets = samples(lamina)
    targets[1] |= changes
    with pytest.raises(error, match=message):
        tiny_mask_rcnn(lamina)(images, targets)


def test_bad_calls():
    model, (images, targets) = tiny_mask_rcnn(lamina), samples(lamina)
    with pytest.raises(ValueError, match="needs targets"):
        model(images)
    with pytest.raises(ValueError, match="3 images and 2 targets"):
        model(images, targets[:2])
    with pytest.raises(TypeError, match=r"from 0 to 1, but got .*uint8"):
        model([image.byte() for image in images], targets)
    with pytest.raises(ValueError, match="needs 'masks'"):
        model(images, [{key: each[key] for key in ("boxes", "labels")} for each in targets])
    with pytest.raises(ValueError, match="at least one below 6"):
        small(fpn_levels=[6])
    with pytest.raises(FileNotFoundError, match="downloads none"):
        small(weights="DEFAULT")


def test_a_box_whose_level_is_dropped_goes_to_the_next_finer_one():
    maps = {str(k): lamina.full((1, 1, 256 >> k, 256 >> k), float(k)) for k in (2, 3, 5)}
    boxes = lamina.tensor([[0.0, 0, side, side] for side in (4, 32, 64, 128, 250)])
    pool = ops.MultiScaleRoIAlign(list(maps), 1, -1, canonical_scale=64)
    assert pool(maps, [boxes], [(256, 256)]).flatten().tolist() == pytest.approx([2, 3, 3, 5, 5])


def test_a_backbone_with_one_map_and_a_new_predictor():
    backbone = nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    model = models.FasterRCNN(backbone, 2, 64, rpn_anchor_generator=ops.AnchorGenerator([(16, 32)]))
    features = model.roi_heads.box_predictor.cls_score.in_features
    model.roi_heads.box_predictor = FastRCNNPredictor(features, 3)
    model.roi_heads.batch_size_per_image = 8
    losses = model(*samples(lamina))
    assert losses["loss_classifier"].item() == pytest.approx(math.log(3), abs=0.2)


@pytest.mark.parametrize("within", [None, "model", "state_dict"])
def test_weights_load_under_their_published_keys(within, tmp_path):
    source = small()
    published = {}
    for key, value in source.state_dict().items():
        key = re.sub(r"(_blocks\.\d)\.0", r"\1", key).replace("head.conv.0.0", "head.conv")
        key = re.sub(r"mask_head\.(\d)\.0", lambda m: f"mask_head.mask_fcn{int(m[1]) + 1}", key)
        published[key] = value + 1
    assert "roi_heads.mask_head.mask_fcn2.bias" in published
    lamina.save({within: published} if within else published, tmp_path / "weights.pth")
    loaded = small(weights=tmp_path / "weights.pth").state_dict()
    lamina.testing.assert_close(list(loaded.values()), list(published.values()))


def test_a_resnet_backbone_takes_a_classifiers_weights_and_freezes_its_norms():
    classifier = models.resnet18(num_classes=3).eval()
    classifier.bn1.running_mean += 0.5
    backbone = resnet_fpn_backbone(
        "resnet18", weights=classifier.state_dict(), levels=["1", "pool"]
    )
    learning = {n.split(".")[0] for n, p in backbone.body.named_parameters() if p.requires_grad}
    assert learning == {"layer2", "layer3", "layer4"}
    before, images = [each.clone() for each in backbone.buffers()], lamina.randn(2, 3, 64, 64)
    shapes = {name: each.shape for name, each in backbone.train()(images).items()}
    assert shapes == {"1": (2, 256, 8, 8), "pool": (2, 256, 1, 1)}
    lamina.testing.assert_close(list(backbone.buffers()), before)
    logits = classifier.fc(backbone.body(images)["3"].mean((2, 3)))
    lamina.testing.assert_close(logits, classifier(images), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("is_batched", [True, False], ids=["batch", "lists"])
@pytest.mark.parametrize("is_training", [True, False], ids=["train", "eval"])
def test_the_hooks_of_every_module_run_and_change_nothing(is_training, is_batched):
    model, inputs = tiny_mask_rcnn(lamina).train(is_training), samples(lamina)

    def run():
        return model(model.transform.batch(*inputs)) if is_batched else model(*inputs)

    expected, outputs = run(), {}
    called = {name: each for name, each in model.named_modules() if type(each) is not nn.ModuleList}
    for name, module in called.items():
        module.register_forward_hook(lambda _, __, out, name=name: outputs.update({name: out}))
    lamina.testing.assert_close(run(), expected)
    assert outputs.keys() == called.keys()
    proposals, _ = outputs["rpn"]
    assert type(proposals).__name__ == ("Proposals" if is_batched else "list")


def test_a_hook_on_a_stage_can_replace_its_result_in_one_graph():
    model = tiny_mask_rcnn(lamina)
    batch = model.transform.batch(*samples(lamina))
    model.rpn.register_forward_hook(lambda _, __, out: (out[0], {}))
    assert "loss_objectness" not in lamina.compile(model, fullgraph=True)(batch)


def test_batch_norm_is_frozen_only_if_there_are_weights():
    with lamina.no_grad():
        fresh = models.faster_rcnn_resnet50_fpn(num_classes=2)
        trained = models.faster_rcnn_resnet50_fpn(num_classes=2, weights=fresh.state_dict())
    assert type(fresh.backbone.body.bn1) is nn.BatchNorm2d
    assert type(trained.backbone.body.bn1) is ops.FrozenBatchNorm2d
    fresh.load_state_dict(trained.state_dict())

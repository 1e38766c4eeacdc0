"""The image nodes, run in the program, beside torchvision's transforms."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from graphs import outputs
from PIL import Image
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
BILINEAR = InterpolationMode.BILINEAR
torch.set_num_threads(1)


def jitter(name, amount):
    return {"color_jitter": {name: [amount, amount]}}, lambda x: getattr(F, f"adjust_{name}")(x, amount)


def affine(degrees, scale, shear):
    node = {"affine": {"degrees": [degrees] * 2, "scale": [scale] * 2, "shear": [shear] * 2}}
    # Given a fill, even 0, torchvision fades the edge twice.
    return node, partial(F.affine, angle=degrees, translate=[0, 0], scale=scale, shear=shear, interpolation=BILINEAR)


# Each node with fixed parameters, and the same step on floats from 0 to 1.
STEPS = {
    "enlarge": ({"resize": {"size": [61, 67]}}, v2.Resize([61, 67])),
    "shrink": ({"resize": {"size": [17, 13]}}, v2.Resize([17, 13])),
    "stretch": ({"resize": {"size": [20, 70]}}, v2.Resize([20, 70])),
    "shorter_side": ({"resize": {"size": 25}}, v2.Resize(25)),
    "center_crop": ({"center_crop": {"size": [20, 24]}}, v2.CenterCrop([20, 24])),
    "center_crop_pads": ({"center_crop": {"size": [42, 30]}}, v2.CenterCrop([42, 30])),
    "pad": ({"pad": {"padding": [1, 2, 3, 4], "fill": 51}}, v2.Pad([1, 2, 3, 4], 0.2)),
    "pad_two": ({"pad": {"padding": [3, 1]}}, v2.Pad([3, 1])),
    "flip": ({"flip": {"p": 1}}, F.horizontal_flip),
    "flip_vertical": ({"flip": {"p": 1, "vertical": True}}, F.vertical_flip),
    "turn": affine(25, 1, 0),
    "turn_zoom_shear": affine(-10, 1.2, 12),
    "brightness": jitter("brightness", 1.3),
    "contrast": jitter("contrast", 0.6),
    "saturation": jitter("saturation", 1.4),
    "hue": jitter("hue", -0.2),
    "gray": ({"gray": {}}, F.rgb_to_grayscale),
    "blur": ({"blur": {"kernel_size": 5, "sigma": [1.2, 1.2]}}, v2.GaussianBlur(5, 1.2)),
    "equalize": ({"equalize": {}}, lambda x: F.equalize((x * 255).round().byte()) / 255),
    "normalize": ({"normalize": {}}, lambda x: F.normalize(x.expand(3, -1, -1), MEAN, STD) / 255),
}


def tensor(image):
    return F.pil_to_tensor(image) / 255


def levels(x):
    return (x.expand(3, -1, -1) * 255).permute(1, 2, 0).numpy()


@pytest.fixture(scope="module")
def single_steps(tmp_path_factory):
    noise = np.random.default_rng(0).triangular(0, 60, 255, (37, 45, 3)).astype(np.uint8)
    images = [Image.fromarray(noise), Image.fromarray(noise[..., 0].T)]
    made = outputs(tmp_path_factory.mktemp("steps"), images, [[node] for node, _ in STEPS.values()])
    return images, dict(zip(STEPS, made, strict=True))


@pytest.mark.parametrize("name", STEPS)
def test_each_deterministic_node_agrees_on_noise(name, single_steps):
    images, made = single_steps
    # Steps that make 8-bit pixels at once round them.
    within = 0.55 if name in ("shrink", "stretch", "shorter_side", "gray", "blur") else 0.02
    for image, (ours,) in zip(images, made[name], strict=True):
        expected = levels(STEPS[name][1](tensor(image)))
        np.testing.assert_allclose(ours, expected, atol=1e-5 if name == "normalize" else within)


def test_random_orders_agree(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (37, 45, 3), np.uint8))
    names = [name for name in STEPS if name not in ("equalize", "normalize")]
    orders = [random.Random(seed).sample(names, 5) for seed in range(100)]
    # An enlarging and a later turn are resampled as one, which is sharper than torchvision's two, by design.
    orders = [order for order in orders if not ({"enlarge", "shorter_side"} & {*order} and "turn" in str(order))]
    orders = [order for order in orders if not {"enlarge", "shorter_side"} <= {*order}]
    assert len(orders) > 60
    made = outputs(tmp_path, [image], [[STEPS[name][0] for name in order] for order in orders])
    for order, ((ours,),) in zip(orders, made, strict=True):
        expected = levels(v2.Compose([STEPS[name][1] for name in order])(tensor(image)))
        # Rounding to 8 bits on the way is half a level, which hue can triple and saturation nearly double.
        np.testing.assert_allclose(ours, expected, atol=3, err_msg=str(order))
        assert np.abs(ours - expected).mean() < 0.5, order


RANDOM = {
    "flip": ({"p": 0.3}, v2.RandomHorizontalFlip(0.3)),
    "random_crop": ({"size": [16, 20], "padding": 3}, v2.RandomCrop([16, 20], 3)),
    "random_resized_crop": ({"size": 12}, v2.RandomResizedCrop(12)),
    "affine": (
        {"degrees": [-10, 40], "translate": [0.2, 0.05], "scale": [0.7, 1.2], "shear": 15},
        v2.RandomAffine([-10, 40], [0.2, 0.05], [0.7, 1.2], 15, BILINEAR, fill=None),
    ),
    "random_erasing": ({"p": 0.8, "ratio": [0.8, 4]}, v2.RandomErasing(0.8, ratio=(0.8, 4))),
    "color_jitter": (
        {"brightness": 0.4, "contrast": [0.3, 1.1], "saturation": 0.5, "hue": 0.1},
        v2.ColorJitter(0.4, [0.3, 1.1], 0.5, 0.1),
    ),
    "gray": ({"p": 0.2}, v2.RandomGrayscale(0.2)),
    "blur": ({"kernel_size": 7}, v2.GaussianBlur(7)),
    "gaussian_noise": ({"sigma": 0.2}, v2.GaussianNoise(sigma=0.2)),
}
DRAWS = 1000


def coordinates():
    """Red tells x and green y. Blue has stripes, for a blur to show on."""
    y, x = np.mgrid[:24, :30]
    return Image.fromarray(np.dstack([20 + 7 * x, 20 + 9 * y, 80 + 100 * (x // 2 % 2)]).astype(np.uint8))


def features(batch):
    black = batch.sum(3) == 0
    corners = batch[:, [3, 3, -4, -4], [3, -4, 3, -4]].reshape(len(batch), -1)
    return np.column_stack([batch.mean((1, 2)), batch.std((1, 2)), corners, black.any(1).sum(1), black.any(2).sum(1)])


def kolmogorov_smirnov(ours, theirs):
    """The greatest gap between the two distributions of any feature, blurred by a level to hide rounding."""
    both = np.vstack([features(ours), features(theirs)])
    both += np.random.default_rng(0).normal(0, 1, both.shape)
    return np.abs(np.where(both.argsort(0) < len(ours), 1, -1).cumsum(0)).max() / len(ours)


@pytest.fixture(scope="module")
def draws(tmp_path_factory):
    chains = [[{name: parameters}] for name, (parameters, _) in RANDOM.items()]
    made = outputs(tmp_path_factory.mktemp("draws"), [coordinates()], chains, epochs=DRAWS)
    return {name: np.concatenate(batches) for name, batches in zip(RANDOM, made, strict=True)}


def torchvision_draws(transform):
    torch.manual_seed(0)
    image = tensor(coordinates())
    return np.stack([levels(transform(image)) for _ in range(DRAWS)])


# Two samples of 1000 from one distribution are further apart than this once in 10,000 times.
SAME = 0.1


@pytest.mark.parametrize("name", RANDOM)
def test_random_nodes_have_the_same_distribution(name, draws):
    assert kolmogorov_smirnov(draws[name], torchvision_draws(RANDOM[name][1])) < SAME


def test_the_comparison_tells_a_wrong_distribution(draws):
    wrong = v2.RandomErasing(0.8, ratio=(1 / 4, 1 / 0.8))
    assert kolmogorov_smirnov(draws["random_erasing"], torchvision_draws(wrong)) > SAME


def test_mixup_blends_with_the_image_before_by_a_beta_share(tmp_path):
    images = [Image.new("L", (8, 8), level) for level in (0, 100, 250)]
    (batches,) = outputs(tmp_path, images, [[{"batch": {"size": 3}}, {"mixup": {"alpha": 0.4}}]], epochs=DRAWS)
    mixed = np.stack(batches)[:, :, 0, 0, 0]
    own = 1 - mixed[:, :1] / 250
    np.testing.assert_allclose(mixed, own * [0, 100, 250] + (1 - own) * [250, 0, 100], atol=1e-3)

    torch.manual_seed(0)
    batch = torch.stack([tensor(image) for image in images])
    mixup = v2.MixUp(alpha=0.4, num_classes=3)
    theirs = np.stack([levels(mixup(batch, torch.arange(3))[0][0]) for _ in range(DRAWS)])
    assert kolmogorov_smirnov(np.stack(batches)[:, 0], theirs) < SAME

"""The blur model's loss and training loop."""

import copy
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import get_ema_multi_avg_fn

from deltarig.offline.labels.folder import UNKNOWN
from deltarig.perception.sidewalk_classes import BICYCLE, CAR, OBSTACLE, PERSON, SIDEWALK
from deltarig.training.blur.examples import Examples
from deltarig.training.blur.network import BlurNetwork
from deltarig.training.blur.views import views
from deltarig.training.learning import averaged_tensors

BATCH = 4
MISS_COSTS = 8.0, 2.0  # the most that a missed pixel of a person or a vehicle costs, beyond one blurred in vain
STREET_COST = 2.0  # of blurring a pixel of a sidewalk or a pole
SMALL_PATCH_PX, LARGE_PATCH_PX = 100, 1000


def loss_of(logits: Tensor, classes: Tensor) -> Tensor:
    """Weighted cross-entropy plus Dice, which makes small people count. A person is no mistake as a vehicle."""
    logits = functional.interpolate(logits, classes.shape[1:], mode="bilinear")
    truth = torch.stack([classes == PERSON, (classes == CAR) | (classes == BICYCLE)], 1)
    empty = (classes != UNKNOWN)[:, None] & ~truth.any(1, keepdim=True)
    street = ((classes == SIDEWALK) | (classes == OBSTACLE))[:, None]
    smallness = LARGE_PATCH_PX / (LARGE_PATCH_PX + truth.sum((2, 3), keepdim=True))  # or the near would drown the far
    costs = truth * (1 + smallness * torch.tensor(MISS_COSTS).view(1, 2, 1, 1)) + empty * torch.where(
        street, STREET_COST, 1.0
    )
    entropy = functional.binary_cross_entropy_with_logits(logits, truth.float(), costs)
    found = logits.sigmoid() * (truth | empty)
    dice = (2 * (found * truth).sum((2, 3)) + SMALL_PATCH_PX) / ((found + truth).sum((2, 3)) + SMALL_PATCH_PX)
    return 4 * entropy + 0.5 * (1 - dice).mean()


def fit(
    network: BlurNetwork, examples: Examples, rate: float, steps: int, seconds: float, say: Callable[[str], None]
) -> tuple[BlurNetwork, int]:
    """Train on the CPU. Gives the running average of the weights, and the number of steps that there was time for."""
    network.to(memory_format=torch.channels_last)
    average, learning = copy.deepcopy(network).eval(), [each for each in network.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(learning, weight_decay=0.01, fused=True)
    shares = torch.tensor([share for _, share in examples.mix])
    averaged = averaged_tensors(average), averaged_tensors(network)

    step, done, began, losses = 0, 0.0, time.monotonic(), []
    while done < 1:
        step += 1
        done = min(1, max(step / steps, (time.monotonic() - began) / seconds))
        sources = [examples.mix[number][0] for number in shares.multinomial(BATCH, replacement=True).tolist()]
        picks = [(frames, int(torch.randint(len(frames.classes), ()))) for frames in sources]
        pictures, classes = views(
            torch.stack([frames.pictures[index] for frames, index in picks]),
            torch.stack([frames.classes[index] for frames, index in picks]),
            examples.cutouts,
            examples.pastes,
        )
        loss = loss_of(network.logits(pictures.contiguous(memory_format=torch.channels_last)), classes)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(learning, 2.0)
        optimiser.param_groups[0]["lr"] = rate * min(step / 30, 1.01 - done)
        optimiser.step()
        get_ema_multi_avg_fn(min(0.995, step / (step + 9)))(*averaged, None)
        losses.append(loss.item())
        if step % 50 == 0:
            say(f"step {step}: loss {sum(losses[-50:]) / 50:.3f}")
    return average, step

"""Each loss against its equation, written out with loops."""

import math

import pytest
import torch
from torch.distributions import Normal

from mir_perception.learning.losses.cd_gcp import cd_gcp_loss
from mir_perception.learning.losses.cmc import cmc_loss
from mir_perception.learning.losses.gcp import gcp_loss
from mir_perception.learning.losses.tcn import tcn_loss
from mir_perception.learning.losses.tdc import tdc_loss
from mir_perception.learning.losses.tscn import tscn_loss
from mir_tracking_agent.trackers.gsp.networks import compute_consistency_loss
from mir_tracking_agent.trackers.mpo.agent import compute_policy_loss


def test_tscn_is_the_cross_entropy_with_a_target_that_decays_in_time():
    first, second = torch.randn(2, 2, 3, 4, generator=torch.Generator().manual_seed(0))
    expected = 0
    for episode in range(2):
        for i in range(3):
            normalizer = sum(math.exp(first[episode, i] @ positives) for positives in second.flatten(0, 1))
            for k in range(3):
                target = math.exp(-abs(i - k)) / sum(math.exp(-abs(i - u)) for u in range(3))
                expected -= target * math.log(math.exp(first[episode, i] @ second[episode, k]) / normalizer)
    assert tscn_loss(first, second).item() == pytest.approx(expected / 6, rel=1e-5)


def test_cd_gcp_pairs_each_frame_with_later_goals_of_the_other_domain():
    first, second = torch.tensor([[[1.0], [2], [3]]]), torch.tensor([[[10.0], [20], [30]]])
    actions, steps = torch.tensor([[[15.0], [30], [0]]]), torch.tensor([[0, 15, 30]])
    # Frame 2 is beyond frame 0's horizon, which leaves the pairs (0, 1) and (1, 2).
    loss = cd_gcp_loss(lambda inputs: inputs[:, 1:] - inputs[:, :1], first, second, actions, steps)
    assert loss.item() == pytest.approx(((20 - 1 - 15) ** 2 + (30 - 2 - 30) ** 2) / 2)


def test_tcn_loss_uses_negatives_from_the_same_episode():
    first, second = torch.randn(2, 2, 3, 4, generator=torch.Generator().manual_seed(0))
    expected = -sum(
        math.log(
            math.exp(anchors[i] @ positives[i]) / sum(math.exp(anchors[i] @ frame) for frame in positives)
        )
        for anchors, positives in zip(first, second, strict=True)
        for i in range(3)
    )
    assert tcn_loss(first, second).item() == pytest.approx(expected / 6, rel=1e-5)


def test_gcp_takes_its_goals_from_the_same_domain():
    frames, actions = torch.tensor([[[1.0], [2], [4]]]), torch.tensor([[[1.0], [0], [9]]])
    loss = gcp_loss(lambda inputs: inputs[:, 1:] - inputs[:, :1], frames, actions, torch.tensor([[0, 1, 2]]))
    assert loss.item() == pytest.approx(((1 - 1) ** 2 + (3 - 1) ** 2 + (2 - 0) ** 2) / 3)


@pytest.mark.parametrize("across", [True, False], ids=["cmc", "tdc"])
def test_distances_are_classified_into_the_papers_intervals(across):
    intervals = [(0, 0)] * across + [(1, 1), (2, 2), (3, 4), (5, 20), (21, 200)]
    torch.manual_seed(0)
    classifier, first = torch.nn.Linear(4, len(intervals)).requires_grad_(False), torch.randn(1, 23, 2)
    second = torch.randn(1, 23, 2) if across else first
    means = []
    for label, (low, high) in enumerate(intervals):
        pairs = [
            torch.cat([first[0, i], second[0, j]])
            for i in range(23)
            for j in range(23)
            if low <= j - i <= high
        ]
        means.append(sum(-math.log(classifier(pair).softmax(0)[label]) for pair in pairs) / len(pairs))
    loss = cmc_loss(classifier, first, second) if across else tdc_loss(classifier, first)
    assert loss.item() == pytest.approx(sum(means) / len(means), rel=1e-5)


def test_consistency_loss_is_equal_for_actions_with_the_same_effect():
    def compute_loss(chosen):
        states, taken, next_states = torch.tensor([[[1.0]], [[2.0]], [[5.5]]])
        return compute_consistency_loss(
            lambda state, action: state + action**2, states, taken, torch.tensor([[chosen]]), next_states, 0.1
        )

    assert compute_loss(2.0) == compute_loss(-2.0) == pytest.approx(0.5**2 + 0.1 * 0.5**2)
    assert compute_loss(1.0) == pytest.approx(0.5**2 + 0.1 * 3.5**2)


def test_mpo_moves_the_mean_to_the_actions_weighted_by_their_values():
    mean, duals = torch.zeros(1, 1, requires_grad=True), torch.tensor([2.0, 1, 1], requires_grad=True)
    samples, values = torch.tensor([[[-1.0]], [[0.5]]]), torch.tensor([[0.0], [2 * math.log(3)]])
    compute_policy_loss(
        Normal(mean, 1.0), Normal(torch.zeros(1, 1), 1.0), samples, values, duals, (0.1, 0.01, 1e-4)
    ).backward()
    assert -mean.grad.item() == pytest.approx(0.25 * -1 + 0.75 * 0.5)
    # Each dual's gradient is its bound, less the divergence that it bounds.
    divergence = 0.25 * math.log(0.5) + 0.75 * math.log(1.5)
    assert duals.grad.tolist() == pytest.approx([0.1 - divergence, 0.01, 1e-4], abs=1e-6)

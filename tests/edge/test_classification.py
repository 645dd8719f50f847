import numpy as np
import pytest

from fuze_edge import FuzeError, Policy
from fuze_edge.rules import RULES


def clusters(count, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=count)
    return 2 * np.eye(3, 4)[labels] + 0.4 * random.standard_normal((count, 4)), labels


def make(rule="sgd"):
    return Policy.mlp([4, 16, 3], classify=True, rule=rule)


@pytest.mark.parametrize("rule", RULES)
def test_learns_labels_and_gives_probabilities(rule, tmp_path):
    policy = make(rule)
    policy.learn(*clusters(6000, 0))
    x, labels = clusters(300, 1)
    probabilities = policy.predict(x)
    assert probabilities.min() >= 0 and probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.mean(probabilities.argmax(axis=1) == labels) > 0.97

    policy.save(tmp_path / "net.fuze")
    Policy.load(tmp_path / "net.fuze").step(x[0], labels[0])


@pytest.mark.parametrize("rule", RULES)
def test_an_import_that_ends_in_softmax_takes_labels(rule, tmp_path):
    make().to_onnx(tmp_path / "net.onnx")
    policy = Policy.from_onnx(tmp_path / "net.onnx", rule, allow_forgetting=True)
    policy.learn(*clusters(6000, 0))
    x, labels = clusters(300, 1)
    assert np.mean(policy.predict(x).argmax(axis=1) == labels) > 0.97


def test_every_way_to_write_labels_teaches_the_same():
    x, labels = clusters(3, 0)  # as many rows as classes

    def taught(teach):
        policy = make()
        teach(policy)
        return policy.to_bytes()

    expected = taught(lambda p: p.learn(x, np.eye(3)[labels]))
    for targets in labels, labels.tolist(), labels[:, None], labels.astype("f"), labels.astype("B"):
        assert taught(lambda p, targets=targets: p.learn(x, targets)) == expected
    for rows in x, x[:, None]:
        for targets in labels.tolist(), labels[:, None], np.eye(3, dtype="f")[labels]:
            steps = list(zip(rows, targets, strict=True))
            assert taught(lambda p, steps=steps: [p.step(*step) for step in steps]) == expected


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (3, "label 3 is not a whole number from 0 to 2"),
        (-1, "label -1"),
        (0.5, "label 0.5"),
        (np.nan, "label nan"),
        ("cat", "numbers"),
        (np.float32([3, -2, 1]), "not a probability"),
        ([0.5, 0.5], "length 2"),
    ],
)
def test_refuses_what_is_neither_label_nor_probabilities(target, cause):
    policy = make()
    with pytest.raises(FuzeError, match=cause):
        policy.step(np.ones(4, "f"), target)
    assert policy.to_bytes() == make().to_bytes()


def test_counts_the_labels():
    with pytest.raises(FuzeError, match="5 observations but 4 targets"):
        make().learn(np.ones((5, 4)), [0, 1, 2, 0])


@pytest.mark.parametrize(("target", "mask"), [([1, 1, 0], None), ([0.5, 0, 0], [0])])
def test_partial_targets_settle_instead_of_pushing_for_ever(target, mask):
    policy = make()
    policy.learn(np.ones((3000, 4)), np.tile(target, (3000, 1)), mask)
    assert policy.predict(np.ones(4))[0] == pytest.approx(0.5, abs=0.01)
    assert abs(policy.graph().ops[-2].bias).max() < 2

"""The limits on a finished model's loss and weights, and their error messages."""

import math

import pytest
from support import generate_zipf_lines, train_model, write_source

from w2vcli.data.model import EpochStats, TrainingState
from w2vcli.errors import W2VError
from w2vcli.settings import TrainSettings
from w2vcli.training.health_checks import check_loss, check_result


def make_state(loss_ratio):
    return TrainingState(
        [EpochStats(predictions=100, weight=600, loss=600 * math.log(2) * loss_ratio)]
    )


@pytest.mark.parametrize("alpha", [None, 0.05, 0.01, 0.3])
def test_final_loss_above_untrained_loss_is_an_error(alpha):
    settings = TrainSettings(alpha=alpha)
    check_loss(make_state(0.999), settings, is_final=True)
    check_loss(make_state(1.5), settings, is_final=False)
    with pytest.raises(W2VError, match=r"loss is 4\.2005 \(limit 4\.1589, that of") as error_info:
        check_loss(make_state(1.01), settings, is_final=True)
    assert ("--alpha" in str(error_info.value)) == (alpha == 0.3)


def test_largest_weight_is_reported_with_its_limit():
    result = train_model(write_source(generate_zipf_lines(5000)), TrainSettings(size=4))
    result.model.output_weights[3, 1] = -2.4e7
    with pytest.raises(W2VError, match=r"weight is 2\.4e\+07 \(limit 10000\); please report it$"):
        check_result(result.model, result.epochs, result.plan.settings, "corpus")

import numpy as np
import pytest
from click.testing import CliRunner

from gainhmm.cli import main
from gainhmm.paper.model_plot import plot_model
from tests.known_models import NOISE, SPEECH


def run_inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("model", "means", "variances"), [(SPEECH, [-1, -1, -2.5, -2.5], [1, 1, 2, 2]), (NOISE, [0] * 4, [0.1] * 4)]
)
def test_panels_contain_the_models_parameters(model, means, variances):
    panels = {axes.get_title().split()[0]: axes for axes in plot_model(model).axes if axes.get_title()}
    np.testing.assert_allclose(10 ** (panels["Spectra"].images[0].get_array()[:, 2] / 10), model.spectra[1, 0], 1e-5)
    np.testing.assert_array_equal(panels["Transitions"].images[0].get_array(), model.transitions)
    assert [bar.get_height() for bar in panels["Mixture"].patches] == pytest.approx(model.weights.ravel())
    limits_db = np.array(panels["Gain"].collections[0].get_segments())[..., 1]
    expected_gains = np.exp(np.c_[means] + np.outer(np.sqrt(variances), [-1, 1]))
    np.testing.assert_allclose(10 ** (limits_db / 10), expected_gains, 1e-5)


def test_command_plots_a_file_or_a_bundled_model_and_overwrites_only_on_request(tmp_path):
    model_path, plot_path = tmp_path / "noise.npz", tmp_path / "plot.png"
    NOISE.save(model_path)
    assert run_inspect(model_path, "-o", plot_path).exit_code == 0
    noise_plot = plot_path.read_bytes()
    assert noise_plot.startswith(b"\x89PNG")
    assert "already exists" in run_inspect("paper", "-o", plot_path).stderr
    assert plot_path.read_bytes() == noise_plot
    assert run_inspect("paper", "-o", plot_path, "--overwrite").exit_code == 0
    assert plot_path.read_bytes() != noise_plot
    assert "must end in" in run_inspect(model_path, "-o", model_path, "--overwrite").stderr
    assert "missing.npz" in run_inspect(tmp_path / "missing.npz", "-o", tmp_path / "other.png").stderr

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def headless_backend():
    """Render every figure after the test, as some errors are raised only then."""
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")

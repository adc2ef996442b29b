from matplotlib import pyplot
from matplotlib.image import imread

from experiments.pictures import redraw


def test_each_image_is_the_figure_of_the_code_above_it(tmp_path):
    pyplot.switch_backend("agg")
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nfrom matplotlib import pyplot\npyplot.subplots(facecolor='red')\n```\n"
        "```python\npyplot.subplots(facecolor='blue')\n```\n\n![Blue](images/blue.png)\n"
    )
    assert redraw(page, tmp_path) == [tmp_path / "images" / "blue.png"]
    assert imread(tmp_path / "images" / "blue.png")[0, 0].tolist() == [0, 0, 1, 1]

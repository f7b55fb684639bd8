import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from samples import records

from pacda.reporting.figures.results import draw_grid, find_search
from pacda.reporting.figures.toys import angle_curves, gaussian_samples
from pacda.reporting.report import selection_losses
from pacda.reporting.results import load_experiments

LABELS = ["<b>a&b_c</b>", "=1+1 $x^$ 100% \\input{x} [γ]"]


def program(name):
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"needs {name}")
    return name


@pytest.fixture
def results(pacda, config):
    pacda("run", config, *[f"--set=algorithms.{k}.label='{label}'" for k, label in enumerate(LABELS)])
    return Path("results")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.slow
def test_the_report_is_whole_and_inert_in_a_browser(pacda, table, results, tmp_path):
    pacda("report", results, "-o", "report.html")
    # A frame lets the test's own script measure the pictures, since the report allows no script.
    Path("frame.html").write_text(
        '<iframe src="report.html" onload="const page = this.contentDocument;'
        "for (const image of page.images) image.dataset.width = image.naturalWidth;"
        'document.body.innerHTML = page.body.innerHTML"></iframe>'
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [program("chromium"), *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/profile"]
    shown = subprocess.run([*command, (tmp_path / "frame.html").as_uri()], capture_output=True, check=True, timeout=90)
    page = Page(shown.stdout.decode())

    assert {*LABELS, "Error rates", "Certificates", "Error lost by selection", "Times", "How to rerun"} <= set(
        page.texts
    )
    assert not {"b", "script", "link"} & {tag for tag, _ in page.tags}
    [image] = [attributes for tag, attributes in page.tags if tag == "img"]
    assert image["src"].startswith("data:")
    assert int(image["data-width"]) > 500
    assert f"{table()['own']['average'][LABELS[1]]:.3f}" in page.texts


def test_the_reports_config_reruns_the_experiment(pacda, results):
    pacda("report", results, "-o", "report.html")
    [config] = [text for text in Page(Path("report.html").read_text("utf-8")).texts if "algorithms:" in text]
    Path("rerun.yaml").write_text(config, "utf-8")
    pacda("run", "rerun.yaml", "--out", "rerun")
    assert records("rerun/own") == records("results/own")


@pytest.mark.slow
def test_the_latex_table_compiles(pacda, results):
    shutil.copytree(Path(__file__).parents[2] / "results/amazon", results / "amazon")
    for path in (Path(__file__).parents[2] / "studies/ablation").glob("*.0.json"):
        shutil.copy(path, results / "amazon")  # the notes name them all
    for name in ("selection", "suite"):  # the widest and the longest
        shutil.copytree(Path(__file__).parents[2] / "studies" / name, results / name)
    tables = pacda("table", results, "--format", "latex", "--published").stdout
    tables += pacda("table", results / "own", "--format", "latex", "--metric", "auc", "--against", LABELS[1]).stdout
    Path("t.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{tables}\\end{{document}}", "utf-8")
    compiled = subprocess.run(
        [program("pdflatex"), "-interaction=nonstopmode", "t.tex"], capture_output=True, text=True
    )
    assert compiled.returncode == 0, compiled.stdout
    assert not re.findall(r"Overfull .hbox .\d\d.*|Float too large.*", compiled.stdout)  # by 10 points or more


def test_latex_can_use_booktabs_and_leave_out_the_tests(pacda, results):
    text = pacda("table", results, "--format", "latex", "--booktabs", "--no-tests").stdout
    assert re.findall(r"\\(\w+rule|hline)", text) == ["toprule", "midrule", "midrule", "bottomrule"]
    assert re.findall(r"\\label{(.*?)}", text) == ["tab:own-error"]


def test_selection_loss_is_against_the_best_cell(results):
    _, (*_, chosen, best) = selection_losses(load_experiments(results)["own"])
    cells = find_search(results, None, None).cells
    assert (chosen, best) == (cells.oracle[np.argmin(cells.risk)], min(cells.oracle))


def test_the_heat_maps_show_the_stored_search(results):
    record = find_search(results, None, None)
    risk, oracle = draw_grid(record).axes[:2]
    np.testing.assert_array_equal(risk.images[0].get_array().T.ravel(), record.cells.risk)
    np.testing.assert_array_equal(oracle.images[0].get_array().T.ravel(), record.cells.oracle)
    assert risk.lines[0].get_xydata().tolist() == [list(divmod(record.selected_cell, 2))]


def test_heat_maps_tick_powers_of_ten_and_mark_the_cells_that_never_moved():
    record = find_search(Path(__file__).parents[2] / "results/amazon", "books->electronics", "DALC")
    axes = draw_grid(record).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == [f"$10^{{{k}}}$" for k in range(0, 9, 2)]
    np.testing.assert_allclose(axes.get_xticks(), np.linspace(0, 19, 5), atol=1e-4)
    unmoved = [list(divmod(k, 20)) for k, folds in enumerate(record.cells.n_iter) if max(folds) == 0]
    assert axes.lines[2].get_xydata().tolist() == unmoved != []


@pytest.mark.parametrize(
    ("figure", "suffix", "start"),
    [("losses", "svg", b"<?xml"), ("gaussians", "pdf", b"%PDF"), ("reverse-validation", "PNG", b"\x89PNG")],
)
@pytest.mark.slow
def test_figures_come_in_three_formats_and_repeat_exactly(pacda, figure, suffix, start):
    for name in "ab":
        pacda("plot", figure, "-o", f"new/{name}.{suffix}")
    assert Path(f"new/a.{suffix}").read_bytes().startswith(start)
    assert Path(f"new/a.{suffix}").read_bytes() == Path(f"new/b.{suffix}").read_bytes()


@pytest.mark.slow
def test_the_moons_figure_shows_the_measured_errors(pacda):
    pacda("plot", "moons", "-o", "moons.svg")
    errors = dict(re.findall(r"(\w+ at \d+)°: target error ([\d.]+)", Path("moons.svg").read_text("utf-8")))
    assert len(errors) == 6
    assert float(errors["DALC at 30"]) < 0.03 < float(errors["DALC at 50"])


def test_a_grid_with_one_axis_can_be_drawn_and_mistakes_are_named(pacda, results):
    pacda("plot", "grid", "--algorithm", LABELS[0], "-o", "line.png")
    assert imread("line.png").std() > 0.1
    assert "unknown task" in pacda("plot", "grid", "--task", "x", "-o", "x.png", status=2).stderr
    assert ".png, .svg or .pdf" in pacda("plot", "grid", "-o", "x.jpg", status=2).stderr


def test_the_curves_have_their_minima_at_the_papers_angles():
    curves = angle_curves(*gaussian_samples(), norm=2)
    ahead = np.abs(curves.angles) < np.pi / 2
    assert abs(curves.angles[curves.gibbs_risk.argmin()]) < 0.15
    assert curves.angles[ahead][curves.target_disagreement[ahead].argmin()] == pytest.approx(np.pi / 4, abs=0.15)

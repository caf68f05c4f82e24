import shutil
from io import StringIO
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from scipy.cluster.hierarchy import leaves_list
from support import REFERENCE, forest_of, random_tree

import pyrf_structure as prs

NAMES = ["</script><b>x", "a$b$", "größe", "&lt; <br> %{x}"]
CLASSES = ["<i>k</i>", "$1$", "süß"]


@pytest.fixture(scope="module")
def analysis():
    X, y = prs.datasets.load_iris()
    X, y = X.set_axis(NAMES, axis=1), y.map(dict(zip(y.unique(), CLASSES, strict=True)))
    forest = prs.fit_forest(X, y.rename("<u>t</u>"), engine="sklearn", n_trees=24, max_features=1)
    return prs.analyze(forest, X, y, backend="python")


@pytest.fixture
def open_report(tmp_path):
    """Opens a report offline, and afterwards checks that it neither failed nor asked for more."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page, problems = browser.new_context(offline=True).new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on(
            "request", lambda asked: asked.url.startswith("http") and problems.append(asked.url)
        )

        def open_(analysis, width=1280):
            prs.write_report(analysis, tmp_path / "report.html")
            page.set_viewport_size({"width": width, "height": 900})
            page.goto((tmp_path / "report.html").as_uri())
            page.wait_for_selector("body[aria-busy=false]")
            return page

        yield open_
        browser.close()
    assert problems == []


def click(page, plot, x, y):
    """A real click, at a point given in the plot's own units."""
    page.locator(plot).scroll_into_view_if_needed()
    position = page.locator(plot).evaluate(
        """(box, [x, y]) => [["left", "xaxis", x], ["top", "yaxis", y]].map(([side, name, value]) =>
            box.getBoundingClientRect()[side] + box._fullLayout[name]._offset
            + box._fullLayout[name].l2p(value))""",
        [float(x), float(y)],
    )
    page.mouse.move(*position)
    page.wait_for_selector(f"{plot} .hovertext")
    page.mouse.click(*position)


@pytest.mark.browser
def test_what_the_reader_sees_is_what_python_computed(analysis, open_report):
    page, d, c = open_report(analysis), analysis.dissimilarities, analysis.clustering
    order = leaves_list(c.merges)
    assert analysis.findings["groups"] in page.inner_text("#findings")
    for name in ("variable_count", "combined"):
        page.select_option("#comparison", name)
        drawn = page.evaluate("document.getElementById('heatmap').data[0].z")
        np.testing.assert_allclose(drawn, d.matrix(name, order), rtol=1e-6)

    page.select_option("#k", "5")
    five = prs.cluster(d, 5)
    for k, entry in enumerate(page.locator("#legend > span").all_inner_texts()):
        assert entry.startswith(f"Cluster {k}: {(five.labels == k).sum()} tree")
        assert entry.endswith(f"centre {five.centers[k]}")
    assert page.locator("#legend > span").count() == 5

    outermost = int(np.abs(c.coordinates[:, 0]).argmax())
    click(page, "#map", *c.coordinates[outermost])
    tree = analysis.forest.trees[outermost]
    title = f"Tree {outermost}, cluster {five.labels[outermost]}: {tree.n_nodes} nodes"
    page.wait_for_selector(f"#chosen h3:has-text('{title}')")
    root = page.locator("#chosen .slicetext").first.text_content()
    assert NAMES[tree.feature[0]] in root
    assert f"{tree.threshold[0]:.6g}" in root

    click(page, "#heatmap", 17, 4)
    page.wait_for_selector(f"#chosen-title:text-is('Trees {order[4]} and {order[17]}')")
    shown = [float(text) for text in page.locator("#pair-distances td").all_inner_texts()]
    expected = [d.matrix(name)[order[4], order[17]] for name in ("combined", *d.names)]
    np.testing.assert_allclose(shown, expected, rtol=1e-5)
    assert page.locator("#chosen .tree").count() == 2


@pytest.mark.browser
def test_each_set_of_representatives_lists_its_own_trees(analysis, open_report):
    page, evaluation = open_report(analysis), analysis.evaluation
    assert set(evaluation.selected.tree_ids) != set(evaluation.refitted.tree_ids)
    for name, small in (("Selected", evaluation.selected), ("refitted", evaluation.refitted)):
        listed = page.locator("#representatives tr", has_text=name).locator("td").last
        assert listed.inner_text() == ", ".join(map(str, small.tree_ids))


@pytest.mark.browser
def test_names_are_plain_text_on_the_page(analysis, open_report):
    page, in_trees = open_report(analysis), ""
    for tree in range(10):
        page.select_option("#tree", str(tree))
        in_trees += "".join(page.locator("#chosen .slicetext").all_text_contents())
    assert [name for name in NAMES + CLASSES if name not in in_trees] == []
    assert "<u>t</u>" in page.inner_text("h1")
    assert CLASSES[0] in page.inner_text("#rules")
    assert page.locator("u, #rules i, #rules b, .card b").count() == 0
    assert "<b>x" not in analysis._repr_html_()


@pytest.mark.browser
def test_a_large_forest_without_rows_on_a_phone(open_report):
    rng = np.random.default_rng(0)
    forest = forest_of([random_tree(rng, 6, 5) for _ in range(700)], 5)
    page = open_report(prs.analyze(forest, backend="numba"), width=375)
    assert "Of 700 trees" in page.inner_text("#summarised")
    assert page.get_by_text("This section needs rows").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def texts_of(figure):
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := StringIO(), format="svg")
    return [node.text for node in ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")]


def test_names_are_plain_text_in_figures(analysis):
    texts = [text for tree in range(4) for text in texts_of(prs.plot.tree(analysis.forest, tree))]
    assert [name for name in NAMES[:3] + CLASSES if name not in texts] == []
    X, y = prs.datasets.load_iris()
    table = prs.experiments.target_correlations(X.set_axis(NAMES, axis=1), y)
    assert set(NAMES) <= set(texts_of(prs.plot.correlations(table)))


def test_the_heatmap_is_the_matrix_in_dendrogram_order(analysis):
    d, c, figure = analysis.dissimilarities, analysis.clustering, Figure()
    assert prs.plot.heatmap(d, c, "max_depth", ax=figure.add_subplot()) is figure
    image = figure.axes[0].child_axes[0].images[0].get_array()
    np.testing.assert_array_equal(image, d.matrix("max_depth", leaves_list(c.merges)))


def test_a_pair_marks_the_labels_that_kendall_colijn_uses():
    forest = prs.read_forest(REFERENCE / "iris" / "forest.rds")
    shared = prs.compare(forest, backend="python").matrix("shared_labels")
    first, second = np.unravel_index(shared.argmax(), shared.shape)
    axes = prs.plot.tree_pair(forest, first, second).axes
    left, right = ({t.get_text() for t in ax.texts if t.get_weight() == "bold"} for ax in axes)
    assert left == right
    assert len(left) == shared.max()

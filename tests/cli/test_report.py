"""`mvgen report`."""

import base64
import hashlib
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from tests.support import dataset, tool

LABELS = {
    "setosa": "<script>document.title='run'</script>",
    "versicolor": '"; rm $x$',
    "virginica": "温度",
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def plot_text(self):
        images = (
            base64.b64decode(a.removeprefix("data:image/svg+xml;base64,")) for a in self.addresses
        )
        return " ".join(text for svg in images for text in ElementTree.fromstring(svg).itertext())


def test_the_page_holds_the_evidence(run):
    columns = "--inputs ch1..ch100 --response fat"
    run(f"build tecator.csv {columns} --steps 'snv, pls(cv)' --cv 3 --name fat")
    run("report out/fat tecator.csv --on cortex-m4")
    page = Page(Path("out/fat/fat.html").read_text())
    for text in ("SNV, PLS('cv')", "RMSECV", "Verified on host", "Verified on cortex-m4", "flash"):
        assert text in page.text
    assert "(validated, 99% confidence)" in page.text
    for name in ("fat.mvgen", "fat.c", "fat.h"):
        assert hashlib.sha256(Path("out/fat", name).read_bytes()).hexdigest() in page.text
    assert len(page.addresses) == 10 and "Measured fat" in page.plot_text()


def test_a_failure_is_on_the_page_and_in_the_status(run):
    run("build wine.csv --drop cultivar --steps 'standardize, pca(1)' --name wine")
    run("report out/wine --out page.html --tolerance 1e-12", status=1)
    assert "FAILED on host" in Page(Path("page.html").read_text()).text
    run("report out/wine --out page.html")
    assert "FAILED" not in Page(Path("page.html").read_text()).text
    assert "not an mvgen report" in run("report out/wine --out wine.csv", status=2).err


def test_labels_stay_text_in_a_browser(run, tmp_path):
    table = dataset("iris").replace(LABELS).rename(columns={"sepal_width": "<img src=x>*/"})
    table.to_csv("<b>.csv", index=False)
    run("build '<b>.csv' --response species --steps 'pca(2), lda' --cv 3 --name iris")
    run("report out/iris '<b>.csv' --out page.html")
    browser = [
        tool("chromium"),
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path}/profile",
    ]
    browser += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    address = (tmp_path / "page.html").as_uri()
    shown = subprocess.run([*browser, "--dump-dom", address], capture_output=True, timeout=60)
    page = Page(shown.stdout.decode())
    assert "iris: model report" in page.text and not page.tags & {"script", "b", "link"}
    assert all(text in page.text for text in [*LABELS.values(), "<img src=x>*/", "<b>.csv"])
    assert all(text in page.plot_text() for text in ['"; rm $x$', "温度", "<img src=x>*/"])

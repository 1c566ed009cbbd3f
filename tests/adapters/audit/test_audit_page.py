import re
import subprocess
from contextlib import closing
from html import unescape
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.build import workload
from tests.command import COMMAND, cvk_guard
from tests.outside import in_chromium
from tests.records import Log

MARKUP = '"><img src=x><script>document.title="owned"</script>'


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    log = Log()
    for number in range(60):
        log.add(workload(nodeName="sw-1"), user=f"user-{number % 2}", days=-number)
    log.add(
        workload(name=MARKUP, nodeName=MARKUP),
        user=MARKUP,
        namespace=MARKUP,
        uid=f"a/b?{MARKUP}",
        days=1,
    )
    return log.save(tmp_path_factory.mktemp("page") / "audit.log")


@pytest.fixture(scope="module")
def url(file):
    with subprocess.Popen(
        [*COMMAND, "audit", "ui", "--from", file, "--port=0"], stdout=subprocess.PIPE, text=True
    ) as page:
        yield page.stdout.readline().split()[1].rstrip("/")
        page.kill()


def assert_inert(dom):
    assert "<title>cvk-guard audit</title>" in dom
    assert "&lt;script&gt;" in dom
    tags = set(re.findall(r"<(\w+)", re.sub(r'="[^"]*"', "", dom)))
    assert tags.isdisjoint({"script", "img", "link", "iframe"})
    assert not re.search(r"(?:href|action)=\"(?!/)|url\(", dom)


def link(dom, pattern):
    return unescape(re.search(pattern, dom)[1])


def test_browsing_in_chromium(url, tmp_path):
    first = in_chromium(url, tmp_path)
    assert_inert(first)
    assert ("61 decisions" in first, first.count('href="/decision/')) == (True, 50)
    assert sum(map(int, re.findall(r'Z: (\d+)"></div>', first))) == 61
    older = in_chromium(url + link(first, r'rel="next" href="([^"]*)"'), tmp_path)
    assert older.count('href="/decision/') == 11
    assert "30 decisions" in in_chromium(url + link(first, r'href="([^"]*)">user-1<'), tmp_path)
    decision = in_chromium(url + link(first, r'href="(/decision/[^"]*)"'), tmp_path)
    assert_inert(decision)
    assert "deny [node-name]" in decision


def test_the_report_is_one_inert_file(file, tmp_path):
    (tmp_path / "report.html").write_text(
        cvk_guard("audit", "export", "--from", file, "-o", "html").stdout
    )
    dom = in_chromium((tmp_path / "report.html").as_uri(), tmp_path / "profile")
    assert_inert(dom)
    assert dom.count("deny [node-name]") == 61


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "/", "localhost:1", 200),
        ("GET", "/", "evil.example.com", 403),
        ("POST", "/", "localhost", 501),
        ("GET", "/?since=x", "localhost", 400),
        ("GET", "/?page=0", "localhost", 400),
        ("GET", "/decision/none", "localhost", 404),
    ],
)
def test_it_only_reads_and_only_for_loopback(url, method, path, host, status):
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request(method, path, headers={"Host": host})
        with connection.getresponse() as response:
            assert response.status == status


def test_a_port_in_use_is_named(url, file):
    assert (
        "Cannot listen"
        in cvk_guard("audit", "ui", "--from", file, "--port", urlsplit(url).port).stderr
    )

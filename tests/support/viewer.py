"""Tally's server, and a Chromium with which to look at its pages."""

import base64
import contextlib
import http.client
import json
import re
import shutil
import subprocess
import zlib
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from support.harness import ROOT, TALLY, tally

WEB = ROOT / "report" / "web"

# A long table has elements only for the rows in view, so it is scrolled from top to bottom.
READ_ROWS = """(label) => {
  const table = document.querySelector(`[role$=grid][aria-label="${label}"]`);
  if (!table) return [];
  const texts = (row) => [...row.children].map((cell) => cell.textContent);
  const titles = texts(table.firstChild), part = table.querySelector('.rows-window'), start = table.scrollTop;
  const rows = [];
  const scrollTo = (top) => { table.scrollTop = top; table.dispatchEvent(new Event('scroll')); };
  for (let top = 0; top < table.scrollHeight; top += table.clientHeight / 2) {
    scrollTo(top);
    [...part.children].forEach((row, i) => rows[part.offsetTop / row.offsetHeight + i] = {
      ...Object.fromEntries(texts(row).map((text, column) => [titles[column], text])),
      level: Number(row.ariaLevel), closed: row.ariaExpanded === 'false', selected: row.ariaSelected === 'true',
      marks: [...row.classList] });
  }
  scrollTo(start);
  return rows;
}"""

# After each redraw the page looks for changed files. A test that then changes one, or ends the server, must not
# overtake that request.
COUNT_REQUESTS = """{
  const real = fetch;
  window.unanswered = 0;
  window.fetch = (...request) => (++window.unanswered, real(...request).finally(() => --window.unanswered));
}"""


def export(trace, *options, name="page.html"):
    """The address of an HTML page made from a trace."""
    tally("report", trace, "--format", "html", "-o", name, *options)
    return Path(name).resolve().as_uri()


def page_documents(html):
    """All that an exported page holds, unpacked."""
    packed = re.findall(r'id="document-\w+">([^<]*)<', html)
    return b"".join(zlib.decompress(base64.b64decode(each)) for each in packed).decode("latin-1")


class Server:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, f"the server printed no address: {process.stderr.read()}"
        parts = urlsplit(self.url)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")

    def request(self, path, method="GET", body=None, token=True, headers=(), **query):
        """The response, with its body in `data`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        all_headers = {**({"Authorization": f"Bearer {self.token}"} if token else {}), **dict(headers)}
        with contextlib.closing(connection):
            connection.request(method, path + (f"?{urlencode(query)}" if query else ""), body, all_headers)
            response = connection.getresponse()
            response.data = response.read()
        return response

    def json(self, path, **query):
        response = self.request(path, **query)
        assert response.status == 200, response.data
        return json.loads(response.data)


@contextlib.contextmanager
def serving(*arguments, program=TALLY, **options):
    """Runs `tally view` or `tally serve`, which must end with status 0 when it is asked to stop."""
    with subprocess.Popen([program, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
        assert process.wait() == 0, process.stderr.read()


class Browser:
    """One page. `complaints` gathers its console errors, its alerts and its requests to other hosts."""

    def __init__(self):
        assert (WEB / "node_modules" / "playwright-core").exists(), f"run npm ci in {WEB}, as scripts/test does"
        assert shutil.which("chromium"), "run scripts/install-packages test"
        self.driver = subprocess.Popen(["node", WEB / "tools" / "driver.js", shutil.which("chromium")],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        self.complaints = []
        self.call("addInitScript", COUNT_REQUESTS)

    def close(self):
        self.driver.communicate()

    def call(self, method, *arguments):
        """Calls a method of Playwright's Page, such as "click" or "mouse.move"."""
        *owners, name = method.split(".")
        print(json.dumps([*([owner] for owner in owners), [name, arguments]]), file=self.driver.stdin, flush=True)
        reply = json.loads(self.driver.stdout.readline())
        self.complaints += reply["complaints"]
        assert "error" not in reply, f"{method}{arguments}: {reply['error']}\n{self.complaints}"
        return reply.get("result")

    def evaluate(self, function, argument=None):
        return self.call("evaluate", f"({function})({json.dumps(argument)})")

    def act(self, method, *arguments):
        """The same as call(), and waits for the page to be drawn and its requests to be answered."""
        self.call(method, *arguments)
        self.evaluate("""async () => {
          do await new Promise(requestAnimationFrame);
          while (!document.querySelector('main[aria-busy=false]') || window.unanswered);
        }""")

    def open(self, address, **state):
        """Only the fragment changes if the page is open already, which is much quicker."""
        self.act("goto", f"{address}#{urlencode(state, doseq=True)}")

    def click(self, text, within="body"):
        self.act("click", f"{within} >> role=button[name={json.dumps(text, ensure_ascii=False)}s]")

    def press(self, *keys):
        for key in keys:
            self.act("keyboard.press", key)

    def choose(self, name, label):
        self.act("selectOption", f"select[aria-label='{name}']", {"label": label})

    def point(self, action, selector, fraction, y=5):
        """Moves to, or clicks at, a fraction of an element's width."""
        box = self.call("boxOf", selector)
        self.act(f"mouse.{action}", box["x"] + fraction * box["width"], box["y"] + y)

    def drag(self, selector, start, end):
        self.point("move", selector, start)
        self.call("mouse.down")
        self.point("move", selector, end)
        self.act("mouse.up")

    def pixel(self, selector, fraction, y):
        return self.evaluate("""([selector, fraction, y]) => {
          const canvas = document.querySelector(selector);
          return [...canvas.getContext('2d').getImageData(fraction * canvas.width, y, 1, 1).data];
        }""", [selector, fraction, y])

    def download(self, selector):
        """What the browser saves when a link is clicked."""
        return Path(self.call("download", selector)).read_bytes()

    def text(self, selector="main"):
        return self.call("innerText", selector)

    def texts(self, selector):
        return self.evaluate("(all) => [...document.querySelectorAll(all)].map((each) => each.textContent)", selector)

    def rows(self, label):
        """Each row of a table, by the titles of its columns."""
        return self.evaluate(READ_ROWS, label)

    def selected(self, label):
        [row] = [row for row in self.rows(label) if row["selected"]]
        return row

    @contextlib.contextmanager
    def window(self, width, height):
        before = self.call("viewportSize")
        self.call("setViewportSize", {"width": width, "height": height})
        try:
            yield
        finally:
            self.call("setViewportSize", before)

    @contextlib.contextmanager
    def visiting(self, *arguments, **options):
        """Opens the page of a new server. The page is left before that ends, since it would go on asking."""
        with serving(*arguments, **options) as server:
            self.open(server.url)
            try:
                yield server
            finally:
                self.call("goto", "about:blank")

    def state(self, key):
        return self.evaluate("(key) => new URLSearchParams(location.hash.slice(1)).get(key)", key)

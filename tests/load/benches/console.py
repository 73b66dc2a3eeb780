#!/usr/bin/env python3
"""Times the console's pages in headless Chromium, from a change of address to the painted page.

    cargo bench -p sagafold-load --bench four_step -- 1024 600 --sagas 1000000 --store STORE
    cargo run -p sagafold-admin --example shop -- STORE    # interrupt it 10 s after its link
    sagafold --store STORE ui                              # wait until its overview shows
    tests/load/benches/console.py LINK
"""

import json
import os
import statistics
import subprocess
import sys
from urllib.request import Request, urlopen

RUNS = 5
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1360,900""".split()

VISIT = """
const [place, selector, done] = arguments, began = performance.now();
const look = () => {
  const found = document.querySelector(selector);
  if (!found) return setTimeout(look);
  requestAnimationFrame(() => setTimeout(() => done([performance.now() - began, found.hash])));
};
addEventListener("hashchange", look, { once: true });
location.hash = place;
"""


def ask(url, body=None, method=None):
    data = None if body is None else json.dumps(body).encode()
    return json.load(urlopen(Request(url, data, method=method)))["value"]


def measure(session):
    def visit(place, selector):
        return ask(f"{session}/execute/async", {"script": VISIT, "args": [place, selector]})

    elsewhere = ("#/sagas/order-48001", ".history")
    fan_out = visit("#/sagas/payout-week-52", ".waits a")[1]
    pages = [
        ("Overview", "#/", ".tiles", elsewhere),
        ("Attention", "#/attention", ".group", elsewhere),
        ("The list's first page", "#/sagas", "tbody.sagas", elsewhere),
        ("A search that finds nothing", "#/sagas?key=none", ".empty h2", elsewhere),
        ("A saga of eight steps", "#/sagas/order-48209", ".history", elsewhere),
        ("A 10,000-item fan-out", fan_out, ".history", elsewhere),
        ("Stepping back in it", f"{fan_out}?at=15000", ".future", (fan_out, "[data-key=u]")),
    ]
    for name, place, selector, before in pages:
        times = []
        for _ in range(RUNS):
            visit("#/sagas/nobody", ".empty h2")
            visit(*before)
            times.append(visit(place, selector)[0])
        print(f"{name}: {statistics.median(times):.0f} ms", flush=True)


with subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
    try:
        line = next(line for line in driver.stdout if "successfully on port" in line)
        sessions = f"http://127.0.0.1:{line.split()[-1].rstrip('.')}/session"
        options = {"args": FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)}
        opened = ask(sessions, {"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}})
        session = f"{sessions}/{opened['sessionId']}"
        try:
            ask(f"{session}/url", {"url": sys.argv[1]})
            measure(session)
        finally:
            ask(session, method="DELETE")
    finally:
        driver.terminate()

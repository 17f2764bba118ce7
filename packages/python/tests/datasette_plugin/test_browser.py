"""Datasette's pages in headless Chromium, served under a `base_url`."""

import os
import shutil
import socket
import tempfile
import threading
import unittest

import uvicorn
from playwright.sync_api import expect, sync_playwright
from support import ODD_COLUMN, ODD_PATH, ODD_VALUE, make_samples, new_datasette

expect.set_options(timeout=30_000)


class BrowserTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        files = make_samples(cls.enterClassContext(tempfile.TemporaryDirectory()))
        app = new_datasette(files, {"base_url": "/data/"}).app()

        async def behind_a_proxy(scope, receive, send):
            """Datasette's own redirects count on a proxy that takes off the prefix."""
            path, raw_path = (
                scope["path"].removeprefix("/data"),
                scope["raw_path"].removeprefix(b"/data"),
            )
            await app(scope | {"path": path, "raw_path": raw_path}, receive, send)

        listener = cls.enterClassContext(socket.create_server(("127.0.0.1", 0)))
        cls.root = f"http://127.0.0.1:{listener.getsockname()[1]}/data"
        server = uvicorn.Server(uvicorn.Config(behind_a_proxy, lifespan="off", log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        cls.addClassCleanup(thread.join)
        cls.addClassCleanup(setattr, server, "should_exit", True)
        cls.browser = cls.enterClassContext(sync_playwright()).chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"),
            args=[
                "--disable-quic",
                "--disable-background-networking",
                "--disable-component-update",
            ],
        )
        cls.addClassCleanup(cls.browser.close)

    def open(self, path, **device):
        page = self.page = self.browser.new_page(**device)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        self.addCleanup(self.assertEqual, errors, [])
        self.addCleanup(page.close)
        page.goto(self.root + path)
        return page

    def expect_suggestions(self, *texts):
        expect(self.page.locator("[role=listbox][aria-busy=false] li")).to_have_text(list(texts))

    def expect_ids(self, *ids):
        expect(self.page.locator("td.col-id")).to_have_text([str(id) for id in ids])

    def type_filter(self, column, text):
        self.page.select_option("[name=_filter_column]", column)
        self.page.locator("[name=_filter_value]").press_sequentially(text)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def test_the_search_box_ranks_and_filters_complete_within_it(self):
        page = self.open("/site/people?_size=2&_facet=country")
        page.get_by_label("Search:").fill("bread bicycle")
        self.press("Enter")
        self.expect_ids(2, 3)
        page.get_by_text("Next page").click()
        self.expect_ids(6, 1)
        page.wait_for_load_state()
        self.type_filter("tags", "c")
        self.expect_suggestions("cycling2 rows")
        self.press("ArrowDown", "Enter")
        expect(page.locator("h3").first).to_contain_text('and tags contains "cycling"')
        self.expect_ids(2, 3)

    def test_the_keyboard_reaches_the_one_row_that_has_a_value(self):
        page = self.open("/site/people")
        box = page.get_by_role("combobox", name="Value")
        self.type_filter("country", "ge")
        self.expect_suggestions("Germany3 rows", "Georgia1 row")
        self.press("Escape")
        expect(box).to_have_attribute("aria-expanded", "false")
        self.press("ArrowDown")
        self.expect_suggestions("Germany3 rows", "Georgia1 row")
        self.press("ArrowUp")
        selected = page.get_by_role("listbox").get_by_role("option", selected=True)
        expect(box).to_have_attribute("aria-activedescendant", selected.get_attribute("id"))
        self.press("Enter")
        expect(page).to_have_url(f"{self.root}/site/people/5")

    def test_another_operator_is_only_filled_in_and_enter_still_submits(self):
        page = self.open("/site/people?country__not=Peru")
        box = page.locator("[name=_filter_value_1]")
        box.fill("germ")
        self.expect_suggestions("Germany3 rows")
        self.press("ArrowDown", "Enter")
        expect(box).to_have_value("Germany")
        self.press("Enter")
        self.expect_ids(1, 5, 6, 7)

    def test_names_and_values_stay_text(self):
        page = self.open(ODD_PATH)
        self.type_filter(ODD_COLUMN, "img")
        self.expect_suggestions(f"{ODD_VALUE}2 rows")
        page.locator(".inlay-value").click()
        expect(page.locator("tbody td:last-child")).to_have_text([ODD_VALUE] * 2)

    def test_one_box_completes_across_tables_on_a_phone(self):
        phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
        page = self.open("/", **phone)
        box = page.get_by_role("combobox", name="Find a value in any table")
        box.fill("ger")
        self.expect_suggestions(
            "Germany3 rowssite / people / country", "Gera2 rowstrade / shops / town"
        )
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 360)
        page.get_by_role("option", name="Gera").tap()
        expect(page).to_have_url(f"{self.root}/trade/shops?town__exact=Gera")

    def test_a_database_s_box_says_why_it_has_nothing_and_enter_takes_the_first(self):
        page = self.open("/trade")
        box = page.get_by_role("combobox", name="Find a value in any table")
        box.fill("germ")
        expect(page.get_by_role("status")).to_have_text("No value starts with that")
        page.route("**/complete.json?*", lambda route: route.fulfill(status=500), times=1)
        box.fill("g")
        expect(page.get_by_role("status")).to_have_text("No suggestions: the server answered 500")
        box.fill("geno")
        self.press("Enter")
        expect(page).to_have_url(f"{self.root}/trade/shops/c")

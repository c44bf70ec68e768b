"""The page's main paths in a real Firefox, through a real TLS proxy."""

import gzip
import os
import socket

import pytest
from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.server.nginx import tls_proxy
from tests.server.support import HANG, OUT_OF_MEMORY, TOKEN, program, unknown_error

PATIENCE_SECONDS = 60
MANUAL_PROXY, NO_DNS_OVER_HTTPS = 1, 5


@pytest.fixture(scope="module")
def firefox():
    driver_folder = os.path.join(os.environ.get("TRIAGE_TEST_GECKODRIVER", "/opt/triage-geckodriver"), "bin")
    service = webdriver.FirefoxService(program("geckodriver", driver_folder))
    options = webdriver.FirefoxOptions()
    options.binary_location, options.accept_insecure_certs = program("firefox-esr"), True
    options.add_argument("--headless")
    # Firefox sends all but loopback traffic to its proxy, and this one never listens.
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        preferences = {"proxy.type": MANUAL_PROXY, "proxy.failover_direct": False, "proxy.allow_bypass": False}
        preferences |= {"dns.disabled": True, "trr.mode": NO_DNS_OVER_HTTPS, "connectivity-service.enabled": False}
        for scheme in ("http", "ssl"):
            preferences |= {f"proxy.{scheme}": "127.0.0.1", f"proxy.{scheme}_port": dead_end.getsockname()[1]}
        for name, value in preferences.items():
            options.set_preference(f"network.{name}", value)
        with webdriver.Firefox(options, service) as driver:
            driver.set_window_size(1280, 800)
            yield driver


@pytest.fixture(scope="module")
def address(firefox, prefixed_server, tmp_path_factory):
    with tls_proxy(tmp_path_factory.mktemp("nginx"), prefixed_server) as (address, _):
        yield address


class Page:
    def __init__(self, driver):
        self.driver = driver

    def until(self, condition):
        passing = [NoSuchElementException, StaleElementReferenceException]
        return WebDriverWait(self.driver, PATIENCE_SECONDS, 0.05, passing).until(lambda _: condition())

    def find(self, selector, text=""):
        def found():
            elements = self.driver.find_elements(By.CSS_SELECTOR, selector)
            return next((element for element in elements if text in element.text), None)

        return self.until(found)

    def sign_in(self):
        self.find("[name=token]").send_keys(TOKEN, Keys.ENTER)
        self.find(".sign-out")

    def sign_in_cookies(self):
        return [cookie for cookie in self.driver.get_cookies() if cookie["name"].startswith("triage_session")]

    def with_control(self, key):
        ActionChains(self.driver).key_down(Keys.CONTROL).send_keys(key).key_up(Keys.CONTROL).perform()


@pytest.fixture
def page(firefox, address):
    page = Page(firefox)
    firefox.get(f"{address}/login")
    if firefox.find_elements(By.NAME, "token"):
        page.sign_in()
    return page


def test_paste_result_and_copy(page, address):
    field = page.find("#text")
    page.driver.execute_script("arguments[0].value = arguments[1]; arguments[0].select()", field, HANG.decode())
    page.with_control("x")
    assert field.get_property("value") == ""
    page.with_control("v")
    page.with_control(Keys.ENTER)
    page.find("h1", "never reached the collective")
    page.find(".lane.origin", "rank 2")

    command = page.find(".command code").get_property("textContent")
    page.find(".command button").click()
    # The button says so too, but only for a moment, which a busy machine can miss.
    page.until(lambda: page.find("#announce").get_property("textContent") == "Copied")
    page.driver.get(f"{address}/")
    page.find("#text").click()
    page.with_control("v")
    assert page.find("#text").get_property("value") == command


def test_an_upload_outlives_the_sign_in(page, tmp_path):
    (tmp_path / "job.gz").write_bytes(gzip.compress(OUT_OF_MEMORY))
    page.find("#files").send_keys(str(tmp_path / "job.gz"))
    page.driver.delete_all_cookies()
    page.find("button", "Diagnose").click()
    page.sign_in()
    page.find("h1", "One tensor is too large for the GPU")


def test_signing_out_and_in_again_at_a_line(page):
    (cookie,) = page.sign_in_cookies()
    assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/triage")
    page.find("#text").send_keys(unknown_error("gasket"))
    page.find("button", "Diagnose").click()
    page.find("h1", "gasket")
    link = f"{page.driver.current_url}?from=mail#L3"

    page.find("button", "Sign out").click()
    page.find("main", "You are signed out")
    assert not page.sign_in_cookies()
    page.driver.get(link)
    page.sign_in()
    assert page.driver.current_url == link
    page.find(".line:target", "the gasket is bent")

from tests.support.browser import browser, tab, visit  # noqa: F401

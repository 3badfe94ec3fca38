from support.pages import browser, page  # noqa: F401

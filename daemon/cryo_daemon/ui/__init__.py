"""The page: a front end for browsers. See docs/page.md."""

"""The page: a front end for browsers. See docs/guide/find.md."""

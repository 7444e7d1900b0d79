"""Plain functions over text: words, anchors and secrets."""

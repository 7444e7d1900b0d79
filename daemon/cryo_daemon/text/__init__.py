"""Plain functions over text: words, anchors, times and secrets."""

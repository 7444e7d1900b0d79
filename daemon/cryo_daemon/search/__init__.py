"""Finding and ranking conversations.

`query` parses the text. `plan` turns it into tiers of `candidates`, which the index supplies and `patterns`
verify in the text. `ranking` walks the tiers in the order of `scoring`, and `snippets` shows why each hit
matched. All of them see the archive only through a `scope`, which is a filtered view of a `corpus`.
"""

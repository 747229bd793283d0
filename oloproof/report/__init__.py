"""Results, and their rendering as text, Markdown, HTML, JSON and JUnit.

Imports point one way: `results`, `history` and `ranks` (the public classes) use `renderers`, which lay out the view
models, which take their sentences from `messages` and their facts from the `*_data` modules.
"""

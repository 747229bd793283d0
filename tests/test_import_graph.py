"""The import graph of the package."""

import graphlib

import grimp


def test_no_module_is_in_an_import_cycle():
    """The graph includes imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("oloproof", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100

"""Fail if any modules import each other, even inside a function or only for their types."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("pyfairml")
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit("Each of these modules imports the next: " + " -> ".join(reversed(error.args[1])))
print(f"No import cycle among {len(imports)} modules.")

"""Write a score file, with ids and scores only, from a DeepEval test run file.

Cases are identified by `name`. Each metric gives its score and `<metric>_passed`, with the judge model.
"""

import argparse
import sys

from oloproof import recipe

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", metavar="RESULTS_JSON")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--scale", action="append", default=[], metavar="NAME=LOW:HIGH", help="default: 0 to 1")
    recipe.add_field_flags(parser)
    arguments = parser.parse_args()
    fields = recipe.chosen_fields(arguments)
    sys.exit(
        recipe.write(arguments.out, lambda: recipe.from_file("deepeval", arguments.results, arguments.scale, fields))
    )

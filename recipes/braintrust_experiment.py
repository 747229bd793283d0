"""Write a score file, with ids and scores only, from a Braintrust experiment.

Cases are identified by their dataset record (`origin.id`), and scores run from 0 to 1.
Needs `pip install braintrust` and BRAINTRUST_API_KEY.
"""

import argparse
import sys

from oloproof import recipe


def fetch_experiment(project: str, name: str, judge: str | None, fields: recipe.Options) -> recipe.Export:
    import braintrust

    origin = f"experiment {name!r}"
    braintrust.login()
    try:
        # Without open=True, an unknown name would create an experiment.
        events = braintrust.init(project=project, experiment=name, open=True).fetch()
        return recipe.braintrust_events(origin, events, fields).export({}, judge)
    except ValueError as error:
        if "not found" not in str(error):
            raise
        raise recipe.InputError(
            f"{origin}: not found in the project {project!r}. Check both names.", code="unknown_experiment"
        ) from None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", metavar="PROJECT")
    parser.add_argument("experiment", metavar="EXPERIMENT")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--judge", metavar="MODEL", help="the model that scored the cases")
    recipe.add_field_flags(parser)
    arguments = parser.parse_args()
    settings = "BRAINTRUST_API_KEY and BRAINTRUST_APP_URL"
    fields = recipe.chosen_fields(arguments)
    sys.exit(
        recipe.write(
            arguments.out,
            lambda: fetch_experiment(arguments.project, arguments.experiment, arguments.judge, fields),
            settings,
        )
    )

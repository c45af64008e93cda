"""A result, as a line for people or a line of JSON."""
import json
from typing import Mapping, NamedTuple


class Row(NamedTuple):
    job: str
    text: str
    figures: Mapping[str, object]

    def show(self, as_json: bool) -> None:
        figures = {name: round(value, 4) if isinstance(value, float) else value
                   for name, value in self.figures.items()}
        line = json.dumps({"job": self.job, **figures}) if as_json else f"{self.job:14}{self.text}"
        print(line, flush=True)

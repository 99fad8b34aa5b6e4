"""Each page is one file with its styles and scripts inside. Jinja escapes whatever is put into it."""

import functools
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


class _Assets(PackageLoader):
    def get_source(self, environment: Environment, template: str) -> Any:
        """Mark scripts and styles as raw, so that Jinja leaves their braces alone."""
        source, *rest = super().get_source(environment, template)
        return source if template.endswith(".html") else f"{{% raw %}}{source}{{% endraw %}}", *rest


@functools.cache
def _environment(package: str) -> Environment:
    loader = ChoiceLoader([_Assets(package, "assets"), _Assets("detente.reports.pages", "assets")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def render(package: str, template: str, **values: Any) -> bytes:
    """Render a template in a package's `assets`. A lone surrogate, from JSON or a file's name, becomes `?`."""
    return _environment(package).get_template(template).render(values).encode(errors="replace")

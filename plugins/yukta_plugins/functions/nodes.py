"""The node that a Python function becomes."""

import attrs

from yukta.plugin import Node, Processor, Site, doc


@attrs.frozen(kw_only=True)
class Python(Processor):
    """Calls the function that `Engine.define` bound to this node. JSON never causes an import."""

    type_name = "PYTHON"

    function: str = attrs.field(default="", metadata=doc("The function's name, for people to read"))
    ports: tuple[str, ...] = attrs.field(default=(), metadata=doc("Its ports besides `default`"))

    def prepare(self, site: Site) -> Node | None:
        if (bound := site.bound_function(self.ports)) is None:
            site.refuse(None, "no Python function is bound here; pass its workflow to define()")
        return bound

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json
from cryo_daemon.cli.output import CYAN, Styled


def importers(cli: Invocation, as_json: Json = False) -> None:
    """List the formats that `cryo add` can read.

    Examples:
        cryo importers
    """
    from cryo_daemon.ingest import registry

    known = registry.importers()
    indent = max(len(importer.name) for importer in known) + 2
    for importer in known:
        if as_json:
            cli.out.json({key: getattr(importer, key) for key in ("name", "description", "source", "kind")})
        else:
            cli.out.line(Styled(importer.name.ljust(indent), CYAN), importer.description, hang=indent)

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_field_has_a_type_whose_name_its_class_hides():
    """From Python 3.14 on, annotations are evaluated late, when such a name means the class's own member."""
    hidden = []
    for file in (file for part in ("protocol", "client", "daemon") for file in (ROOT / part).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                fields = [one for one in node.body if isinstance(one, ast.AnnAssign)]
                members = {field.target.id for field in fields}
                members |= {one.name for one in node.body if isinstance(one, ast.FunctionDef)}
                hidden += [
                    f"{file.relative_to(ROOT)}:{name.lineno} {name.id}"
                    for field in fields
                    for name in ast.walk(field.annotation)
                    if isinstance(name, ast.Name) and name.id in members
                ]
    assert hidden == []

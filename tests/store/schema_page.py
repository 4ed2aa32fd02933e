"""Rewrites the tables of docs/schema.md from the code: python -m tests.store.schema_page"""

from pathlib import Path

from sqlalchemy.dialects import postgresql

from contextsage.store.db.tables import metadata

PAGE = Path(__file__).parents[2] / "docs" / "schema.md"
HEADING = "\n## Tables\n"


def names(columns):
    return ", ".join(f"`{column.name}`" for column in columns)


def section(table):
    yield f"\n### {table.name}\n\n{table.info['doc']}\n\n| Column | Type | Meaning |\n|---|---|---|"
    for column in table.columns:
        kind = column.type.compile(postgresql.dialect()).lower()
        yield f"| `{column.name}` | {kind}{' or null' if column.nullable else ''} | {column.doc} |"
    yield f"\n- Primary key: {names(table.primary_key)}"
    for link in table.foreign_key_constraints:
        yield f"- Belongs to `{link.referred_table.name}` by {names(link.columns)}"
    for index in sorted(table.indexes, key=lambda index: index.name):
        condition = index.dialect_options["postgresql"]["where"]
        rows = "" if condition is None else f", where `{condition}`"
        yield f"- {'Unique index' if index.unique else 'Index'}: {names(index.columns)}{rows}"


def up_to_date_page():
    introduction = PAGE.read_text(encoding="utf-8").partition(HEADING)[0]
    lines = (line for table in metadata.tables.values() for line in section(table))
    return introduction + HEADING + "".join(f"{line}\n" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(up_to_date_page(), encoding="utf-8")

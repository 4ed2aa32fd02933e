"""${message}"""

import sqlalchemy as sa
from alembic import op
${imports if imports else ""}
revision = "${up_revision}"
down_revision = "${down_revision}"

# Lower this to the oldest revision whose code still reads and writes the new schema correctly.
OLDEST_CODE = revision


def upgrade() -> None:
    ${upgrades if upgrades else ""}
    op.execute(
        "INSERT INTO contextsage_revisions (revision, oldest_code) "
        f"VALUES ('{revision}', '{OLDEST_CODE}')"
    )


def downgrade() -> None:
    op.execute(f"DELETE FROM contextsage_revisions WHERE revision = '{revision}'")
    ${downgrades if downgrades else ""}

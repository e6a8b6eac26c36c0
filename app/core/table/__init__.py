"""Tables of results, as CSV or JSON: one row per trial, one column per factor and metric."""

from app.core.table.cells import write_csv
from app.core.table.records import MAX_TABLE_BYTES
from app.core.table.rows import Row, read_table

__all__ = ["MAX_TABLE_BYTES", "Row", "read_table", "write_csv"]

"""Size limits, which lie well above twenty half-hourly years or 10,000 runs of 10,000 outputs."""

from calibkit.errors import InputError

MAX_ROWS = 5_000_000
MAX_VALUES = 300_000_000
MAX_LINE = 50_000_000
MAX_WORKBOOK_BYTES = 100_000_000
MAX_COVARIANCE_ROWS = 10_000


def check_table(n_rows: int, n_columns: int) -> None:
    if n_rows > MAX_ROWS or n_rows * n_columns > MAX_VALUES:
        raise InputError(
            f"at least {n_rows:,} rows of {n_columns:,} values pass the limit of {MAX_ROWS:,} rows "
            f"or {MAX_VALUES:,} values; average the data, or keep only what is compared"
        )


def check_workbook(n_bytes: int) -> None:
    if n_bytes > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"the workbook passes the limit of {MAX_WORKBOOK_BYTES // 10**6} MB; save it as CSV"
        )


def check_covariance(n_rows: int) -> None:
    if n_rows > MAX_COVARIANCE_ROWS:
        raise InputError(
            f"{n_rows:,} observations pass the limit of {MAX_COVARIANCE_ROWS:,} for a covariance "
            'matrix; use the model "ar1" or "spatial"'
        )

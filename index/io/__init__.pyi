from .aws import NoSuchKeyError as NoSuchKeyError
from .cells import (
    TEXTS as TEXTS,
    Cells as Cells,
    JsonValue as JsonValue,
    Kind as Kind,
    Value as Value,
    as_kind as as_kind,
    common_dtype as common_dtype,
    json_attributes as json_attributes,
    json_value as json_value,
    kind_of as kind_of,
    parse_value as parse_value,
    plain_value as plain_value,
    text_of as text_of,
    tidy as tidy,
)
from .client import S3Client as S3Client
from .connections import Connections as Connections
from .grids import Grid as Grid, find_name as find_name, parse_grid as parse_grid
from .hosts import (
    ALLOWANCE as ALLOWANCE,
    WAITING as WAITING,
    Allowance as Allowance,
    allowed as allowed,
    connection_limit as connection_limit,
    host_of as host_of,
    is_web as is_web,
    url_seconds as url_seconds,
)
from .inference import Typed as Typed, as_texts as as_texts, text_column as text_column, typed_columns as typed_columns
from .piles import (
    Coded as Coded,
    Pile as Pile,
    chunks_of as chunks_of,
    first_equals as first_equals,
    run_starts as run_starts,
    text_digests as text_digests,
)
from .receipts import Receipt as Receipt
from .s3 import bucket as bucket, split as split
from .servers import Server as Server
from .spreadsheets import csv_bytes as csv_bytes, csv_cell as csv_cell, csv_lines as csv_lines, write_csv as write_csv
from .tables import (
    FAILED_FORMULA as FAILED_FORMULA,
    ROUNDED as ROUNDED,
    Headers as Headers,
    TableRow as TableRow,
    is_parquet as is_parquet,
    parse_table as parse_table,
    plain_header as plain_header,
    spoilt as spoilt,
)
from .web import OversizeError as OversizeError, WebError as WebError

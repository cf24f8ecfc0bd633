from .aws import NoSuchKeyError as NoSuchKeyError, failures as failures
from .client import S3Client as S3Client
from .s3 import bucket as bucket, split as split
from .spreadsheets import write_csv as write_csv
from .tables import Headers as Headers, TableRow as TableRow, parse_table as parse_table

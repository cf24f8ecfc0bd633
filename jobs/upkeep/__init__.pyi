from .compacting import CompactReport as CompactReport, compact as compact
from .forgetting import SourceReport as SourceReport, forget as forget, relocate as relocate
from .verifying import VerifyReport as VerifyReport, verify as verify

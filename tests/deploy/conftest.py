from tests.cluster.conftest import certificates, expected, hosts, photos

__all__ = ["certificates", "expected", "hosts", "photos"]

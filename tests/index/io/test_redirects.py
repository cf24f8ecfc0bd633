"""The rules for redirects, as pure functions. No address here is connected to."""

import pytest

from regionmatch.index.io.redirects import Origin, keeps_login, may_change_scheme, may_lead

PUBLIC = ["93.184.216.34", "172.32.0.1", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808", "2002:808:808::1"]
PRIVATE = [
    *("127.0.0.1", "127.8.9.10", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254"),
    *("100.100.100.200", "168.63.129.16", "192.0.0.192", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1%eth0", "fd00:ec2::254", "fec0::1", "ff02::1", "::127.0.0.1", "::ffff:169.254.169.254"),
    *("64:ff9b::a00:1", "64:ff9b:1::1", "2002:7f00:1::", "2001:0:808:808::80ff:fffe"),
]


def test_only_a_redirect_from_a_public_address_to_a_private_one_is_refused():
    pairs = [(sender, address) for sender in (None, *PUBLIC, *PRIVATE) for address in PUBLIC + PRIVATE]
    assert {pair for pair in pairs if not may_lead(*pair)} == {(a, b) for a in PUBLIC for b in PRIVATE}


def test_the_only_change_of_scheme_is_to_https():
    pairs = [(before, after) for before in ("http", "https") for after in ("http", "https", "file", "ftp", "s3", "")]
    assert {it for it in pairs if may_change_scheme(*it)} == {("http", "http"), ("http", "https"), ("https", "https")}


@pytest.mark.parametrize(
    ("reached", "kept"),
    [
        (("http", "a.test", 80), True),
        (("https", "a.test", 443), True),
        (("http", "a.test", 8080), False),
        (("https", "a.test", 8443), False),
        (("http", "b.a.test", 80), False),
        (("https", "b.test", 443), False),
    ],
)
def test_a_login_stays_with_its_server(reached, kept):
    assert keeps_login(Origin("http", "a.test", 80), Origin(*reached)) is kept
